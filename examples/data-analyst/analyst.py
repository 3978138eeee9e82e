"""Answers a question about a CSV file, with a chart. The model's code runs in a sandbox."""

import argparse
import base64
import os
from pathlib import Path

from anthropic import Anthropic
from anthropic.types import (
    ImageBlockParam,
    MessageParam,
    TextBlockParam,
    ToolParam,
    ToolResultBlockParam,
    ToolUseBlock,
)

from lullwake import Lullwake, Session, WorkTimeoutError

MAX_TURNS = 20
MAX_TEXT = 8_000
SYSTEM = (
    "You are a data analyst. The user's table is in data.csv. Look at it before you draw "
    "conclusions, show one chart that answers the question, and then answer in a few sentences."
)
PYTHON: ToolParam = {
    "name": "python",
    "description": "Run code in a Jupyter kernel with pandas and matplotlib. Variables are kept.",
    "input_schema": {
        "type": "object",
        "properties": {"code": {"type": "string"}},
        "required": ["code"],
    },
}


def run_tool(box: Session, call: ToolUseBlock, charts: list[bytes]) -> ToolResultBlockParam:
    """Run the model's code, and tell it what came of that. Its plots are added to charts."""
    answer: ToolResultBlockParam = {"type": "tool_result", "tool_use_id": call.id}
    try:
        # With the call's id as its own, a call that is replayed does not run twice.
        result = box.run_code(str(call.input["code"]), timeout="2m", id=call.id)
    except WorkTimeoutError:
        return {**answer, "content": "Stopped after 2 minutes.", "is_error": True}
    ending = result.error.traceback if result.error else result.text or result.message or ""
    text = (result.stdout + result.stderr + ending).strip() or "No output."
    if len(text) > MAX_TEXT:
        text = "[The start is cut.]\n" + text[-MAX_TEXT:]
    content: list[TextBlockParam | ImageBlockParam] = [{"type": "text", "text": text}]
    for chart in result.images:
        charts.append(chart)
        data = base64.b64encode(chart).decode()
        content.append(
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
        )
    return {**answer, "content": content, "is_error": not result.ok}


def analyse(box: Session, model: str, question: str) -> tuple[str, list[bytes]]:
    """Return the model's answer, and the charts that it drew."""
    claude = Anthropic()
    messages: list[MessageParam] = [{"role": "user", "content": question}]
    charts: list[bytes] = []
    for _ in range(MAX_TURNS):
        reply = claude.messages.create(
            model=model, max_tokens=4096, system=SYSTEM, tools=[PYTHON], messages=messages
        )
        if reply.stop_reason != "tool_use":
            return "".join(block.text for block in reply.content if block.type == "text"), charts
        calls = [block for block in reply.content if block.type == "tool_use"]
        messages.append({"role": "assistant", "content": reply.content})
        messages.append(
            {"role": "user", "content": [run_tool(box, call, charts) for call in calls]}
        )
    raise SystemExit(f"The model had no answer after {MAX_TURNS} turns.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("question")
    parser.add_argument("--chart", type=Path, default=Path("chart.png"))
    parser.add_argument("--model", default="claude-sonnet-4-5")
    parser.add_argument("--profile", default="", help="one whose sandbox has ipykernel")
    args = parser.parse_args()

    # A sandbox of lullwake dev is on this machine, so it can use this Python's packages.
    env = {} if os.environ.get("LULLWAKE_URL") else {"PATH": os.environ["PATH"]}
    with Lullwake() as lw, lw.temporary(profile=args.profile, env=env) as box:
        box.files.upload(args.table, "data.csv")
        answer, charts = analyse(box, args.model, args.question)
    print(answer)
    if charts:
        args.chart.write_bytes(charts[-1])
        print(f"The chart is in {args.chart}.")


if __name__ == "__main__":
    main()
