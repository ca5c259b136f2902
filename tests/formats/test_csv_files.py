"""MiniMalloc's CSV, as it defines it and as spreadsheets save it."""

import csv
import io

import pytest

from allocator.api import saving
from allocator.base.errors import AllocatorWarning, InputError
from allocator.formats.csv import minimalloc_csv
from allocator.problem.hardware import Pool
from allocator.problem.instance import Instance
from allocator.problem.plan import Buffer, Plan
from allocator.problem.workload import Gap, Tensor

CLEAN = "id,lower,upper,size\nα,0,3,4096\nb,2,1500,1048576\n"  # noqa: RUF001
HEADER = "id,lower,upper,size\n"


def stacked(instance):
    buffers = [
        Buffer(t.name, t.name, "scratch", index << 21, t.size) for index, t in enumerate(instance.tensors)
    ]
    return Plan(status="feasible", buffers=tuple(buffers))


@pytest.mark.parametrize(
    "data",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", "\n,,,\n", ",,\n")),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", ", ")),
        *(CLEAN.replace("4096", size) for size in ("4096.0", '"4,096"', "4 096", "4.096e3", "4K", "0x1000")),
        *(
            CLEAN.replace("1048576", size)
            for size in ("1.048.576", "1'048'576", '"1,048,576.00"', '"10,48,576"')
        ),
        CLEAN.replace(",", ";").replace("4096", "4096,00"),
        CLEAN.replace(HEADER, ' ID ,"Lower", UPPER,Size\n'),
        CLEAN.replace(HEADER, "Buffer ID,begin,upper,size\n"),
        CLEAN.rstrip(),
        'Buffers, by "size\n\n' + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "size,end,buffer,start\n4096,2,α,0\n1048576,1499,b,2\n",  # noqa: RUF001
    ],
)
def test_other_ways_to_save_it_give_the_same_instance(data):
    expected = [Tensor("\N{GREEK SMALL LETTER ALPHA}", 4096, live=(0, 3)), Tensor("b", 2**20, live=(2, 1500))]
    assert minimalloc_csv.parse(data) == Instance(tensors=expected)


def test_every_column_is_read_and_end_is_inclusive_in_gaps_too():
    text = "id,start,end,size,alignment,hint,gaps,offset\na,0,9,8,4,16,2-3 5-6@0:4,\nb,1,1,2,1,-1,,6\n"
    instance = minimalloc_csv.parse(text)
    assert instance.tensors == (
        Tensor("a", 8, live=(0, 10), alignment=4, hint=16, gaps=[Gap((2, 4)), Gap((5, 7), (0, 4))]),
        Tensor("b", 2, live=(1, 2), offset=6),
    )
    assert minimalloc_csv.parse(minimalloc_csv.render(instance)) == instance


def test_a_plan_is_the_same_rows_with_offsets_and_extra_columns_are_named():
    original = b"Title\r\nnote;Buffer;start;end;size;hint\r\nx, y;a;0;2;4096.0;\r\n\r\n;b;1;1;8;3\r\n"
    with pytest.warns(AllocatorWarning, match="in.csv: these columns are ignored: 'note'"):
        instance = minimalloc_csv.parse(original, "in.csv")
    assert minimalloc_csv.render(instance, stacked(instance), minimalloc_csv.Sheet(original)) == (
        'note,buffer,start,end,size,hint,offset\n"x, y",a,0,2,4096,-1,0\n,b,1,1,8,3,2097152\n'
    )


@pytest.mark.parametrize(
    "rows",
    ["a,0,3,40,1,", "a,0,4,4,1,", "a,0,3,4,8,", "a,0,3,4,1,16", "b,0,3,4,1,", "a,0,3,4,1,\nb,0,3,4,1,", ""],
)
def test_a_plan_is_not_written_into_rows_that_have_changed(tmp_path, rows):
    original, output = tmp_path / "in.csv", tmp_path / "out.csv"
    titles = "id,lower,upper,size,alignment,offset\n"
    original.write_text(f"{titles}a,0,3,4,1,")
    instance = minimalloc_csv.parse(original.read_bytes())
    saving.save(output, instance, stacked(instance), original=original)
    original.write_text(titles + rows)
    with pytest.raises(InputError, match=r"in\.csv: its buffer '[ab]' is not the instance's"):
        saving.save(output, instance, stacked(instance), original=original)
    assert output.read_text() == f"{titles}a,0,3,4,1,0\n"


def test_a_missing_column_names_those_that_were_not_understood():
    with pytest.raises(InputError, match=r"no column 'size' .*'size \(bytes\)'"):
        minimalloc_csv.parse("id,lower,upper,size (bytes)\na,0,3,4\n")


def test_an_upper_that_may_be_inclusive_is_pointed_out():
    with pytest.warns(AllocatorWarning, match="never live.*: 'a'; .* name the column 'end'"):
        minimalloc_csv.parse(HEADER + "a,3,3,4\nb,0,5,4\nempty,1,1,0\n")


def test_a_row_of_totals_is_pointed_out():
    with pytest.warns(AllocatorWarning, match="'Total', looks like a sum"):
        minimalloc_csv.parse(CLEAN + "Total,2,1503,1052672\n")


@pytest.mark.parametrize("from_original", [True, False])
def test_ids_come_back_exactly(from_original):
    ids = [
        "007",
        "1e3",
        " padded ",
        "=cmd()",
        'say "x"',
        "a,b",
        "a;b",
        "two\nlines",
        "cr\rhere",
        "缓冲",
        "NULL",
    ]
    stream = io.StringIO()
    csv.writer(stream).writerows([["id", "lower", "upper", "size"], *([name, 0, 1, 4] for name in ids)])
    original = stream.getvalue().encode()
    instance = minimalloc_csv.parse(original)
    written = minimalloc_csv.render(
        instance, stacked(instance), minimalloc_csv.Sheet(original) if from_original else None
    )
    assert [row["id"] for row in csv.DictReader(io.StringIO(written, newline=""))] == ids
    assert [buffer.name for buffer in minimalloc_csv.parse_plan(written).buffers] == ids


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\n", "it is empty"),
        ("a,0,1,4\n", "line 1: there is no column 'id'"),
        ("id,lower,upper,sizes\n", "there is no column 'size' (of id, lower, upper, size); is it 'sizes'?"),
        ("Title\na,0,1,4\n" + HEADER + "z,0,1,4\n", "line 2: this looks like a buffer, but lies above"),
        ("id,lower,upper,end,size\n", "the columns 'upper' and 'end' mean the same"),
        (HEADER + "a,0,1,4\n\na,0,1,4\n", "line 4: the id 'a' is already on line 2"),
        (HEADER + "a,0,1,4,096\n", "line 2: the header has 4 columns, but this row has 5"),
        (HEADER + "a,0,1\n", "line 2: the header has 4 columns, but this row has 3"),
        (HEADER + '"a,0,1,4\nb,0,1,4\n', "line 2: this row is not valid CSV"),
        (HEADER + ",0,1,4\n", "line 2: its id is empty"),
        (HEADER + "a,0,1,\n", "line 2: 'size' is empty"),
        (HEADER + "a,0,1,1.5\n", "line 2: 'size' must be a whole number, not '1.5'"),
        (HEADER + "a,0,1,nan\n", "line 2: 'size' must be a whole number, not 'nan'"),
        (HEADER + "a,0,1,-4\n", "line 2, tensor 'a': 'size' must be at least 0"),
        (HEADER + "a,0,1,4.000\n", "line 2: 'size' is ambiguous"),
        ("id;lower;upper;size\na;0;1;4,000\n", "line 2: 'size' is ambiguous"),
        (HEADER + "a,0,1,1.05E+06\n", "line 2: 'size' may have lost digits"),
        (HEADER + "a,3,1,4\n", "line 2, tensor 'a': 'live' is reversed"),
        ("id,lower,upper,size,gaps\na,0,9,4,1:2\n", "line 2: a gap must look like 3-5"),
        pytest.param(HEADER + "x\n" * 4_000_001, "4,000,001 rows, and the limit is 4,000,000", id="too many"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_bad_input_names_its_file_line_and_cause(text, message):
    with pytest.raises(InputError) as caught:
        minimalloc_csv.parse(text, "in.csv")
    assert str(caught.value).startswith("in.csv: ")
    assert message in str(caught.value)


@pytest.mark.parametrize(
    "instance",
    [
        Instance(ops=[]),
        Instance(pools=[Pool("a"), Pool("b")]),
        Instance(pools=[Pool("a", capacity=8)]),
        Instance(tensors=[Tensor("w", 4, kind="constant", live=(0, 1))]),
        Instance(tensors=[Tensor("a", 4, live=(0, 1), conflicts=["b"]), Tensor("b", 4, live=(1, 2))]),
    ],
)
def test_no_constraint_is_lost_in_writing_an_instance(instance):
    with pytest.raises(InputError, match="a CSV file cannot hold"):
        minimalloc_csv.render(instance)
