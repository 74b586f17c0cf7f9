"""Chat with an installed `twiceshy` through the model double: `python -m scripts.try_installed COMMAND`."""

import asyncio
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.doubles.model import ModelDouble, call

ROOT = Path(__file__).parents[1]


async def main(command: Path) -> None:
    def script(request):
        return request.tool_results[-1] if request.tool_results else call("run_python", code="1233*1087")

    async with ModelDouble(script) as model:
        with tempfile.TemporaryDirectory() as folder:

            def run(*words, stdin=""):
                env = {"HOME": folder, "BOT_DATA_DIR": folder, **model.env}
                return subprocess.check_output(words, input=stdin, cwd=folder, env=env, text=True).strip()

            site = Path(run(command.with_name("python"), "-c", "import bots; print(bots.__file__)")).parents[
                1
            ]
            assert site.is_relative_to(command.parents[1]), f"it runs the code in {site}"
            for file in (
                *ROOT.glob("bots/**/*.md"),
                *ROOT.glob("memory/**/*.md"),
                *ROOT.glob("bots/**/*.po"),
            ):
                assert (site / file.relative_to(ROOT)).is_file(), f"{file.name} was not installed"
            answer = await asyncio.to_thread(run, command, "chat", stdin="What is 1233*1087?\n")
            assert answer == "1340271", answer
            print(f"{run(command, '--version')}, installed in {site}, has its prompts and answers.")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]).absolute()))
