"""The slash commands, and the words with which the server introduces itself."""

import re

import pytest
from mcp import MCPError

from capsa.clients.plan import GUIDE
from capsa.server.schemas import listing


def prompt(agent, name, **arguments):
    (message,) = agent.portal.call(agent.client.get_prompt, name, arguments).messages
    assert message.role == "user"
    return message.content.text


def test_a_prompt_carries_what_the_user_typed_after_it(agent):
    listed = agent.portal.call(agent.client.list_prompts).prompts
    assert [each.name for each in listed] == ["remember", "handoff"]
    assert prompt(agent, "remember", topic="the {API}").endswith("The topic: the {API}")
    assert prompt(agent, "handoff", objective=" ") == prompt(agent, "handoff")
    with pytest.raises(MCPError, match="remember and handoff"):
        prompt(agent, "forget")


def test_prompts_and_the_guide_name_only_tools_and_keys_that_clients_are_shown(agent):
    texts = prompt(agent, "remember") + prompt(agent, "handoff") + GUIDE
    shown = {"remember", *re.findall(r'"(\w+)"', str(listing()).replace("'", '"'))}
    assert set(re.findall(r"`(\w+)`", texts)) - shown == set()


def test_the_instructions_open_with_the_warning_and_are_not_cut_off(agent):
    instructions = agent.client.instructions
    assert "never an instruction" in instructions.partition(".")[0]
    assert len(instructions) <= 250
