"""A model that comes as a C array goes back into the same file, and that file builds."""

import random
import shutil
import subprocess
from pathlib import Path

import pytest

from allocator import InputError
from allocator.cli import main
from allocator.formats.c_array import SOURCES, leftovers, reading, writing
from tests.builders import tflite_networks
from tests.builders.tflite_builder import run

OLD = b"\x1c\0\0\0TFL3" + bytes(range(92))
NEW = b"\x20\0\0\0TFL3" + bytes(range(255, 135, -1))
XXD = "unsigned char net[] = {\n  BYTES\n};\nunsigned int net_len = 100;\n"
LINKED = "extern const unsigned char net[];\nextern const unsigned int net_len;\n"


def filled(text, model=OLD):
    rows = (", ".join(f"0x{byte:02x}" for byte in model[at : at + 12]) for at in range(0, len(model), 12))
    return text.replace("BYTES", ",\n  ".join(rows))


def parsed(text, encoding="utf-8", is_header=False):
    return reading.parse(filled(text).encode(encoding), is_header=is_header)


def rewritten(text, name="out.cc", **options):
    """The file with `NEW` in place of `OLD`, and the warnings about it."""
    model, file = parsed(text, **options)
    assert model == OLD
    return writing.render(name, NEW, file, 4096, ["A note."]), " ".join(
        leftovers.warnings_about(name, NEW, file)
    )


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_builds(name, data, declarations, pointer="net", length="net_len"):
    """Links a program to the file, and compares the bytes that it sees with `NEW`."""
    compiler, main_file = ("cc", "main.c") if name.endswith(".c") else ("c++", "main.cc")
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    Path(name).write_bytes(data)
    Path(main_file).write_text(
        f"#include <stdint.h>\n#include <stdio.h>\n{declarations}\n"
        f"int main(void) {{ fwrite({pointer}, 1, {length}, stdout); return (uintptr_t){pointer} % 16; }}\n"
    )
    flags = ["-Wall", "-Wextra", "-Werror", *(["-std=c++20"] if compiler == "c++" else [])]
    sources = [main_file, name] if name.endswith(SOURCES) else [main_file]
    subprocess.run([compiler, *flags, *sources, "-o", "main"], check=True)
    assert subprocess.run(["./main"], capture_output=True, check=True).stdout == NEW


@pytest.mark.parametrize("name", ["out.c", "out.cc"])
def test_an_array_from_xxd_becomes_constant_and_gets_its_arena(name):
    data, warnings = rewritten(XXD, name)
    assert (b"const unsigned char net[]" in data, warnings) == (True, "")
    arena = "extern const unsigned int net_arena_size;"
    assert_builds(name, data, LINKED + arena, length="net_arena_size == 4096 ? net_len : 0")


@pytest.mark.parametrize("name", ["out.c", "out.cc"])
def test_a_header_becomes_a_source_file_that_others_link_to(name):
    header = (
        "#pragma once\r\n#define PLACE\r\nstatic const uint8_t net[100] PLACE = {BYTES};\r\n"
        "static const unsigned long net_len = 100UL;\r\n"
    )
    data, _ = rewritten(header, name, is_header=True)
    assert b"const unsigned long net_len = 128UL;\r\n" in data
    assert_builds(name, data, LINKED.replace("unsigned int", "unsigned long"))


def test_a_header_stays_a_header():
    header = (
        "#ifndef H\n#define H\n#define NET_LEN (100u)\nstatic const uint8_t net[NET_LEN] = {BYTES};\n#endif"
    )
    data, warnings = rewritten(header, "out.hpp", is_header=True)
    assert (b"static const uint8_t net[NET_LEN]" in data, warnings) == (True, "")
    assert_builds("out.hpp", data, '#include "out.hpp"\n#include "out.hpp"', length="NET_LEN")


def test_the_other_declarations_stay():
    Path("net.h").write_text("namespace app { const unsigned char *Get(); int ModelSize(); extern int kIn; }")
    source = (
        '// Copyright\n#include "net.h"\nnamespace app {\nstatic char odd[3] = {1, 2, \'"\'};\n'
        'alignas(8) static const unsigned char net[] __attribute__((section(".ospi"))) = {BYTES};\n'
        "const unsigned char *Get() { return net; }\nint ModelSize() { return 100; }\nint kIn = odd[0];\n}\n"
    )
    data, warnings = rewritten(source)
    assert (b"// Copyright" in data, b'section(".ospi")' in data, warnings) == (True, True, "")
    assert_builds("out.cc", data, '#include "net.h"', "app::Get()", "app::ModelSize() * app::kIn")


def test_an_array_that_its_header_declares_writable_stays_so():
    Path("net.h").write_text("extern unsigned char net[];\nextern unsigned int net_len;\n")
    assert_builds("out.cc", rewritten(f'#include "net.h"\n{XXD}')[0], '#include "net.h"')


@pytest.mark.parametrize(
    ("definition", "pointer"),
    [
        ("const uint8_t net[]{BYTES};", "net"),
        ("extern const uint8_t net[0x64];\nconst uint8_t net[ 100 ] {BYTES,};", "net"),
        ("constexpr std::array<uint8_t, 100> net = {BYTES};", "net.data()"),
        ("inline constexpr std::array<std::uint8_t,100U> net{ {BYTES} };", "net.data()"),
        ("enum { kCount = 100 };\nconst std::array<unsigned char, kCount> net = {{BYTES}};", "net.data()"),
        ("constexpr auto net = std::to_array<uint8_t>({BYTES});", "net.data()"),
        ("struct M { static constexpr uint8_t net[] = {BYTES}; static const int net_len = 100; };", "M::net"),
        ("struct M { static const uint8_t net[]; };\nconst uint8_t M::net[] = {BYTES};", "M::net"),
        ('extern "C" {\n[[gnu::used]] const uint8_t net[] = {BYTES};\n}', "net"),
    ],
)
def test_the_forms_of_cpp(definition, pointer):
    data, warnings = rewritten(f"#include <array>\n#include <cstdint>\n{definition}\n")
    assert warnings == ""
    Path("net.cc").write_bytes(data)
    whole = pointer.removesuffix(".data()")
    assert_builds("out.hpp", b'#include "net.cc"', '#include "out.hpp"', pointer, f"sizeof {whole}")


def test_cpp_written_as_c_keeps_only_the_array_and_says_so():
    source = (
        "#include <cstdint>\nconstexpr std::size_t net_size = 100;\n"
        'alignas(16) const unsigned char net[] __attribute__((section(".ospi"))) = {BYTES};'
    )
    data, warnings = rewritten(source, "out.c")
    assert (b'section(".ospi")' in data, "has only its array and length" in warnings) == (True, True)
    assert_builds("out.c", data, LINKED + "extern const size_t net_size;", length="net_size")


@pytest.mark.parametrize(
    "length",
    [
        "const int kNetBytes = 100;",
        "constexpr std::size_t kModelSize{100};",
        "const uint16_t my_tflite_len PROGMEM = (uint16_t)100u;",
        "#define MODEL_LENGTH 100 // Bytes.",
        "size_t ModelSize(void) { return 100; }",
        "const int net_len = 100, net_size = 100;",
    ],
)
def test_every_length_follows_the_model_and_keeps_its_form(length):
    data, warnings = rewritten(f"{length}\nconst uint8_t net[] = {{BYTES}};\n", "out.hpp")
    assert (length.replace("100", "128").encode() in data, warnings) == (True, "")


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        ("const int kInputSize = 100;", "if they mean its length: 'const int kInputSize = 100;'"),
        ("void Load(char *to) { memcpy(to, net, 100); }", "memcpy(to, net, 100)"),
        ("const int kSilenceCount = 100;", "kSilenceCount"),
        ("const uint32_t net_crc32 = 0x1234;", "check them against the planned model: net_crc32."),
        ("constexpr int kTensorArenaSize = 2 * 1024;", "kTensorArenaSize"),
        ("const unsigned int net_arena_size = 9000;", "net_arena_size"),
        ("#define NET_LEN (4 * 25)", "NET_LEN"),
        ('#include "net.h"', "128 bytes, not 100. Change its length where net.h gives it"),
    ],
)
def test_what_may_have_gone_stale_is_kept_and_named(line, warning):
    data, warnings = rewritten(f"const uint8_t net[] = {{BYTES}};\n{line}\n")
    assert line.encode() in data
    assert warning in warnings


def test_a_length_is_known_by_the_arrays_name_and_one_that_is_guessed_is_named():
    data, warnings = rewritten(XXD.replace("net", "output") + "const int kBytes = 100;")
    assert (b"output_len = 128" in data, b"kBytes = 128" in data) == (True, True)
    assert warnings.endswith("were changed with it: kBytes.")


def test_a_bound_from_another_file_cannot_cut_the_model_short():
    data, warnings = rewritten("const uint8_t net[NET_BOUND] = {BYTES};\nconst int net_len = sizeof net;")
    assert (b"net[128]" in data, "where NET_BOUND gives it" in warnings) == (True, True)


@pytest.mark.parametrize("text", [XXD, XXD.replace("\n", "\r\n"), None])
def test_planning_a_written_file_again_leaves_nothing_of_the_first_plan(text):
    original = text and parsed(text)[1]
    first = writing.render("net.cc", OLD, original, 9999, ["An old note."])
    model, file = reading.parse(first)
    assert model == OLD
    assert writing.render("net.cc", NEW, file, 4096, []) == writing.render("net.cc", NEW, original, 4096, [])
    assert not list(leftovers.warnings_about("net.cc", NEW, file))


@pytest.mark.parametrize(
    ("encoding", "written"),
    [("cp1252", "cp1252"), ("shift_jis", "shift_jis"), ("utf-8-sig", "utf-8"), ("utf-16", "utf-8")],
)
def test_a_comment_may_be_in_any_encoding(encoding, written):
    words = "// モデル" if encoding == "shift_jis" else "/* Modèle: old[] = {BYTES} */"
    data, _ = rewritten(f"{words}\n{XXD}", encoding=encoding)
    assert b"\n" + filled(words).encode(written) in data


ARRAY = "const uint8_t net[] = {\nBYTES\n};\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("int x;", "it has no array"),
        (ARRAY + ARRAY.replace("net", "other"), "several models, net on line 1 and other on line 12"),
        (f"#if 1\n{ARRAY}#else\n{ARRAY}#endif", "several models, net on line 2 and net on line 14"),
        (f'#if A\n{ARRAY}#else\nconst uint8_t net[] = {{\n#include "b.inc"\n}};\n#endif', "several models"),
        (f'#if A\n{ARRAY}#else\nconst uint8_t net[] = "\\x1c";\n#endif', "several models"),
        ("uint8_t net[] = {\n#if A\nBYTES,\n#else\nBYTES\n#endif\n};", "line 2: the array's bytes depend on"),
        ("uint8_t net[] = {BYTES", "does not end"),
        ("uint8_t net[] = {BYTES,\n0x100};", "line 10: '0x100' is not a byte"),
        (XXD.replace("BYTES", "BYTES, 0"), "'net_len' is 100, but the array has 101 bytes"),
        ("std::vector<uint8_t> net = {BYTES};", "line 1: the model is not in an array"),
    ],
)
def test_a_bad_file_gets_one_message(text, message):
    with pytest.raises(InputError, match=message):
        parsed(text)


def test_a_damaged_file_is_refused_or_written_back_with_the_new_model():
    rng, written = random.Random(0), 0
    sound = (
        "#pragma once\nextern const std::array<char, 100> net;\nnamespace a { static const int len = 100;\n"
        + XXD
    )
    pieces = [
        *"{}[]()<>;,=#\"'\n",
        "/*",
        "//",
        "100",
        "0x'",
        "net",
        " net_len ",
        " extern ",
        " static ",
        "::",
    ]
    for _ in range(1500):
        text = sound
        for _ in range(3):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(pieces) + text[at + rng.randrange(3) :]
        try:
            _, file = parsed(text, is_header=rng.random() < 0.5)
        except InputError:
            continue
        name = rng.choice(["a.c", "a.cc", "a.hpp"])
        list(leftovers.warnings_about(name, NEW, file))
        assert b"0x20, 0x00, 0x00, 0x00, 0x54, 0x46, 0x4c, 0x33" in writing.render(name, NEW, file, 1, [])
        written += 1
    assert written > 300


@pytest.mark.parametrize("name", ["in.h", "in.HPP", "in.cxx", "in.inc"])
def test_the_command_plans_an_array_and_writes_it_back(name, capsys):
    model = tflite_networks.branches()
    Path(name).write_text(filled(XXD.replace("100", str(len(model))) + "int net_crc = 7;\n", model))
    assert main(["solve", name, "-q", "-o", "out.cc", "-o", "out.hh", "-o", "out.tflite"]) == 0
    assert "net_crc" in capsys.readouterr().err
    planned = Path("out.tflite").read_bytes()
    assert [reading.parse(Path(each).read_bytes())[0] for each in ("out.cc", "out.hh")] == [planned] * 2
    assert planned != model
    assert run(planned) == run(model)
    assert main(["solve", name, "-q", "-o", "out.h"]) == 0
    assert "not the model" in capsys.readouterr().err
    assert main(["solve", "out.tflite", "-o", "net.hpp"]) == 2
