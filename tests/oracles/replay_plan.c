/* Runs the commands of plan.h on real bytes. truth.h says what each op must find in its operands.
   With an argument, the latest command that may start goes first; without, they go in order. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plan.h"

typedef struct {
    const char *op;
    uint32_t part, position;
    const char *tensor;
    size_t start, size;
} truth_t;

#include "truth.h"

static unsigned char *memory[PLAN_POOL_COUNT];
static int done[PLAN_COMMAND_COUNT];

static unsigned char byte_of(const char *tensor, size_t index) {
    uint32_t hash = (uint32_t)index;
    while (*tensor) hash = (hash ^ (hash >> 13) ^ (unsigned char)*tensor++) * 2654435761u;
    return (unsigned char)(hash >> 24);
}

static void fail(const char *what, const char *name) {
    printf("%s: %s\n", what, name);
    exit(1);
}

static unsigned char *bytes_at(uint32_t pool, size_t offset, size_t size) {
    if (offset + size > plan_pools[pool].size) fail("outside", plan_pool_names[pool]);
    return memory[pool] + offset;
}

static void touch(unsigned char *bytes, size_t size, const char *tensor, size_t start, int writes) {
    for (size_t i = 0; i < size; i++) {
        if (writes) bytes[i] = byte_of(tensor, start + i);
        if (bytes[i] != byte_of(tensor, start + i)) fail("wrong data", tensor);
    }
}

static void touch_homes(plan_kind_t kind, int writes) {
    for (int i = 0; i < PLAN_BUFFER_COUNT; i++) {
        const plan_buffer_t *home = &plan_buffers[i];
        unsigned char *bytes = bytes_at(home->pool, home->offset, home->size);
        if (home->kind == kind) touch(bytes, home->size, plan_buffer_names[i], 0, writes);
    }
}

static void run(const plan_command_t *command) {
    const plan_operand_t *at = &plan_operands[command->first_operand];
    if (command->op == PLAN_COPY) {
        memcpy(bytes_at(at[1].pool, at[1].offset, at[1].size), bytes_at(at->pool, at->offset, at->size), at->size);
        return;
    }
    for (const truth_t *truth = truths; truth->op; truth++) {
        if (strcmp(truth->op, plan_op_names[command->op]) || truth->part != command->part) continue;
        const plan_operand_t *operand = &at[truth->position];
        int writes = truth->position >= command->input_count;
        if (operand->size != truth->size) fail("wrong size", truth->tensor);
        if (writes && plan_pools[operand->pool].is_constant) fail("read-only", truth->tensor);
        touch(bytes_at(operand->pool, operand->offset, operand->size), truth->size, truth->tensor, truth->start, writes);
    }
}

static int may_start(int index) {
    const plan_command_t *command = &plan_commands[index];
    for (int earlier = 0; earlier < index; earlier++)
        if (!done[earlier] && plan_commands[earlier].engine == command->engine) return 0;
    for (uint32_t i = 0; i < command->wait_count; i++)
        if (!done[plan_waits[command->first_wait + i]]) return 0;
    return !done[index];
}

int main(int count, char **arguments) {
    (void)arguments;
    for (int pool = 0; pool < PLAN_POOL_COUNT; pool++) memory[pool] = calloc(plan_pools[pool].size + 1, 1);
    touch_homes(PLAN_KIND_INPUT, 1);
    touch_homes(PLAN_KIND_CONSTANT, 1);
    for (int step = 0; step < PLAN_COMMAND_COUNT; step++) {
        int next = count > 1 ? PLAN_COMMAND_COUNT - 1 : step;
        while (!may_start(next)) next--;
        run(&plan_commands[next]);
        done[next] = 1;
    }
    touch_homes(PLAN_KIND_OUTPUT, 0);
    touch_homes(PLAN_KIND_CONSTANT, 0);
    puts("right");
    return 0;
}
