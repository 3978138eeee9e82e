import pytest

from lullwake import CommandError, WorkTimeoutError


async def test_code_state(box):
    assert (await box.run_code("x = 20")).text is None
    result = await box.run_code("x + 1")
    assert (result.text, result.new_context) == ("21", False)

    assert (await box.run_code("cd /; x=1", language="bash")).new_context
    assert (await box.run_code("echo $PWD $x", language="bash")).stdout == "/ 1\n"
    assert (await box.run_code("echo $x", language="bash", context="other")).stdout == "\n"
    await box.end_code(language="bash")
    assert (await box.run_code("echo $x", language="bash")).stdout == "\n"


async def test_code_results(box):
    printed = []
    result = await box.run_code(
        "import matplotlib.pyplot as plt, pandas\n"
        "print('hi'); plt.plot([1, 2]); plt.show()\n"
        "pandas.DataFrame({'a': [42]})",
        on_stdout=printed.append,
    )
    assert "".join(printed) == result.stdout == "hi\n"
    assert "42" in result.text
    assert "<td>42</td>" in result.results[-1]["text/html"]
    assert [image[:4] for image in result.images] == [b"\x89PNG"]


async def test_code_error(box):
    result = await box.run_code("kept = 1\n1 / 0")
    assert (result.ok, result.error.name) == (False, "ZeroDivisionError")
    assert "1 / 0" in result.error.traceback
    with pytest.raises(CommandError, match="ZeroDivisionError"):
        await box.run_code("1 / 0", check=True)
    with pytest.raises(WorkTimeoutError):
        await box.run_code("import time; time.sleep(600)", timeout=0.3)
    assert (await box.run_code("kept")).text == "1"
