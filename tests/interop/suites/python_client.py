"""Usage: python_client.py legacy|modern CHECK[,CHECK...] URL|COMMAND...

Prints the revision that was agreed, and then the name of each check that holds.
"""

import base64
import json
import sys
import warnings
from typing import Any

import anyio
import mcp_types as types
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.subscriptions import ResourceUpdated, ToolsListChanged

WATCHED = "test://watched-resource"


class Checks:
    """One connection, and what can be checked through it."""

    def __init__(self, era: str, target: list[str]) -> None:
        self.modern = era == "modern"
        self.asked: list[str] = []
        self.heard: list[object] = []
        is_url = target[0].startswith("http://")
        self.client = Client(
            target[0] if is_url else StdioServerParameters(command=target[0], args=target[1:]),
            mode="auto" if self.modern else "legacy",
            elicitation_callback=self.answer,
            message_handler=self.hear,
        )

    async def answer(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        self.asked.append(params.message)
        first = len(self.asked) == 1
        return types.ElicitResult(action="accept", content={"name": "Ada"} if first else {"color": "green"})

    async def hear(self, message: object) -> None:
        self.heard.append(message)

    def has_heard(self, kind: type) -> bool:
        return any(isinstance(message, kind) for message in self.heard)

    async def text(self, tool: str, **arguments: Any) -> str:
        result = await self.client.call_tool(tool, arguments)
        [block] = result.content
        assert not result.is_error and isinstance(block, types.TextContent), result
        return block.text

    async def demo(self) -> None:
        listed = await self.client.list_tools()
        assert sorted(tool.name for tool in listed.tools) == ["add", "echo", "sleep"]
        for text in ['"quoted" \\ \n\u2028 é 🦀', "long " * 100_000]:
            assert await self.text("echo", text=text) == text
        assert await self.text("add", a=2**63 - 1, b=2**63 - 1) == "18446744073709551614"
        assert await self.text("sleep", ms=5) == "Slept 5 ms"
        assert (await self.client.call_tool("add", {"a": 1, "b": "two"})).is_error
        try:
            await self.client.call_tool("subtract")
        except MCPError as error:
            assert error.code == -32602
        else:
            raise AssertionError("an unknown tool was called")

    async def progress(self) -> None:
        updates = []

        async def note(progress: float, total: float | None, message: str | None) -> None:
            updates.append((progress, total))

        await self.client.call_tool("test_tool_with_progress", progress_callback=note)
        assert updates == [(0, 100), (50, 100), (100, 100)]

    async def cancellation(self) -> None:
        with anyio.CancelScope() as scope:

            async def cancel(progress: float, total: float | None, message: str | None) -> None:
                scope.cancel()

            await self.client.call_tool("wait_for_cancellation", progress_callback=cancel)
        assert scope.cancelled_caught
        while await self.text("count_cancellations") != "1":
            await anyio.sleep(0.02)

    async def resources(self) -> None:
        listed = await self.client.list_resources()
        assert "test://static-binary" in [resource.uri for resource in listed.resources]
        [image] = (await self.client.read_resource("test://static-binary")).contents
        assert isinstance(image, types.BlobResourceContents) and base64.b64decode(image.blob)[1:4] == b"PNG"
        [template] = (await self.client.list_resource_templates()).resource_templates
        [data] = (await self.client.read_resource(template.uri_template.format(id="a%20b"))).contents
        assert isinstance(data, types.TextResourceContents) and json.loads(data.text)["id"] == "a b"

    async def prompts(self) -> None:
        name = "test_prompt_with_arguments"
        assert name in [prompt.name for prompt in (await self.client.list_prompts()).prompts]
        reference = types.PromptReference(type="ref/prompt", name=name)
        suggested = await self.client.complete(reference, {"name": "arg1", "value": "pari"})
        assert suggested.completion.values == ["paris"]
        [message] = (await self.client.get_prompt(name, {"arg1": "a", "arg2": "b"})).messages
        assert isinstance(message.content, types.TextContent)
        assert message.content.text == "Prompt with arguments: arg1='a', arg2='b'"

    async def subscriptions(self) -> None:
        if self.modern:
            async with self.client.listen(
                tools_list_changed=True, resource_subscriptions=[WATCHED]
            ) as events:
                await self.client.call_tool("test_trigger_tool_change")
                assert isinstance(await anext(events), ToolsListChanged)
                await self.client.call_tool("update_watched_resource")
                assert await anext(events) == ResourceUpdated(uri=WATCHED)
            return
        with warnings.catch_warnings(action="ignore"):  # The client calls the legacy way deprecated.
            await self.client.subscribe_resource(WATCHED)
        # The client opens its GET stream in the background, and misses what changes before that.
        while not self.has_heard(types.ToolListChangedNotification):
            await self.client.call_tool("test_trigger_tool_change")
            await anyio.sleep(0.02)
        await self.client.call_tool("update_watched_resource")
        while not self.has_heard(types.ResourceUpdatedNotification):
            await anyio.sleep(0.02)

    async def structured_array(self) -> None:
        points = [{"x": 1, "y": 2}, {"x": 3, "y": 4}]
        result = await self.client.call_tool("structured_array")
        assert result.structured_content == (points if self.modern else {"result": points})

    async def elicitation(self) -> None:
        assert await self.text("test_input_required_result_multi_round") == "Ada likes green"
        assert self.asked == ["Step 1: What is your name?", "Step 2: What is your favorite color?"]


async def main() -> None:
    era, names, *target = sys.argv[1:]
    checks = Checks(era, target)
    async with checks.client:
        print(checks.client.protocol_version)
        for name in names.split(","):
            with anyio.fail_after(30):
                await getattr(checks, name)()
            print(name)


if __name__ == "__main__":
    anyio.run(main)
