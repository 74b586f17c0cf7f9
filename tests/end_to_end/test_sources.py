"""A community's questions are answered from its documentation site."""

import re

import aiohttp

from tests.doubles.server import eventually
from tests.doubles.site import SiteDouble, status
from tests.end_to_end.world import World


def cite_the_section_on_vinegar(request):
    found = re.search(r"(\[\d+\]) \{document\}.*\n\| .*vinegar", request.last_user)
    return f"Use vinegar {found[1]}." if found else "No."


async def test_a_forum_question_is_answered_from_a_site_with_a_link_that_resolves(tmp_path):
    async with SiteDouble("mkdocs") as site:
        site.pages["/robots.txt"] = "User-agent: *\nCrawl-delay: 0"
        world = World(tmp_path, BOT_DOCS=f"{site.url}/docs/")
        forums = {
            world.slack: await world.slack.add_channel("help"),
            world.discord: await world.discord.add_channel("help", kind="forum"),
        }
        admins = {chat: await chat.add_user("Sam") for chat in forums}
        world._settings["BOT_ADMINS"] = ",".join(admins.values())
        rules = [f"[channels.{each.channel}]\nsearch_first = true" for each in forums.values()]
        rules.append(f'[docs."{site.url}/docs/"]\nservers = ["T1", "{world.discord.guild}"]')
        (tmp_path / "twiceshy.toml").write_text("\n".join(rules))

        async with world, aiohttp.ClientSession() as browser:
            world.model.script = cite_the_section_on_vinegar
            for chat, forum in forums.items():
                ada = await chat.add_user("Ada")
                own = await chat.dm(ada)

                async def is_read(chat=chat, ada=ada, own=own):
                    return re.search("3 pages.* ago", (await chat.command(ada, own, "sources")).text)

                await eventually(is_read)
                answer = await chat.ask(ada, forum, "How do I descale the element?")
                link, heading = re.search(r"(http://[^\s#|>)]+)#([\w-]+)", answer.text).groups()
                page = await (await browser.get(link, raise_for_status=True)).text()
                assert "vinegar" in answer.text and f'<h2 id="{heading}">Descaling' in page
                assert "Only an admin" in (await chat.command(ada, own, "sources refresh")).text

            site.pages = {"*": status(502)}
            rooms = {chat: await chat.dm(admin) for chat, admin in admins.items()}
            assert (
                "again"
                in (await chat.command(admins[chat], rooms[chat], f"sources refresh {site.url}/docs")).text
            )
            for chat, room in rooms.items():
                await eventually(lambda: any("HTTP 502" in each.text for each in chat.shown(room)))  # noqa: B023
            assert "vinegar" in (await chat.ask(ada, forum, "And how is the element descaled?")).text

            # A source that was never read is named, and the model is not told that it holds nothing.
            await world.bot.restart(BOT_DATA_DIR=tmp_path / "fresh")
            await eventually(lambda: world.bot.output.count("its index is kept") == 2)
            answer = await world.slack.ask(admins[world.slack], forums[world.slack], "How do I descale it?")
            assert "I cannot reach" in answer.text and "I found nothing" not in answer.text
            assert "cannot be reached" in (asked := world.model.requests[-1].last_user)
            assert "Nothing was found" not in asked
            world.assert_nothing_was_malformed()
