"""Uses the page as support would. browser.rs plays the games, and then runs this.

Set PAGE_SCREENSHOTS to a folder to get a picture of each view, on a desk and on a phone.
"""

import json
import os
import re
import unittest
from urllib.parse import parse_qs, quote, urlparse

from playwright.sync_api import Browser, Locator, Page, Request, expect, sync_playwright

URL = os.environ["PAGE_URL"]
USER, KEY = os.environ["PAGE_USER"], os.environ["PAGE_KEY"]
DESK, PHONE = 1200, 390

# Long enough that only a hang reaches it, on however busy a machine.
PATIENCE_MS = 30_000
expect.set_options(timeout=PATIENCE_MS)

VIEWS = {
    "overview": ("", "SCORING_RESULTS"),
    "games": ("?view=games", "2100-01-31 12:00:00 UTC"),
    "settled": ("?game=room-7", "has acknowledged the settlement"),
    "held": ("?game=final-3", "As things stand, it would pay"),
    "jackpot": ("?game=jackpot", "has not fetched the settlement"),
    "names": ("?game=names", "WWWW"),
    "player": ("?game=room-7&player=Ada+Lovelace", "after the game had ended"),
    "long-name": ("?game=names&player=" + "W" * 256, "counts so far"),
    "guess": ("?game=room-7&guess=a4", "the secret, not shown"),
    "rejections": ("?view=rejections", "guess has 3 symbols, expected 6"),
    "search": ("?q=bob", "Searched all games"),
    "nobody": ("?q=nobody", "No scored guess has this player or id"),
    "no-game": ("?game=typo", "there is no game typo"),
}


def log_in(browser: Browser, name: str, key: str) -> Page:
    """The browser answers the worker's challenge from the address, and then remembers the login."""
    page = browser.new_page()
    page.set_default_timeout(PATIENCE_MS)
    page.goto(URL.replace("://", f"://{quote(name)}:{key}@"))
    expect(page.get_by_role("main")).to_contain_text("SCORING_RESULTS")
    page.goto("about:blank")
    return page


def take_picture(page: Page, name: str) -> None:
    if folder := os.environ.get("PAGE_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")


class PageTest(unittest.TestCase):
    # With a `read` key, and with a `rule` key.
    page: Page
    ruler: Page
    # Errors in scripts, and requests that write or that leave the worker.
    mishaps: list[str]

    @classmethod
    def setUpClass(cls) -> None:
        playwright = cls.enterClassContext(sync_playwright())
        browser = playwright.chromium.launch(
            executable_path=os.environ["PAGE_CHROMIUM"],
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )
        cls.addClassCleanup(browser.close)
        cls.page = log_in(browser, USER, KEY)
        cls.ruler = log_in(browser, "max", os.environ["PAGE_RULE_KEY"])
        cls.mishaps = []
        cls.page.on("pageerror", lambda error: cls.mishaps.append(error.message))
        cls.ruler.on("pageerror", lambda error: cls.mishaps.append(error.message))
        cls.page.on("request", cls.check_request)

    @classmethod
    def check_request(cls, request: Request) -> None:
        if request.method != "GET" or not request.url.startswith(URL):
            cls.mishaps.append(f"{request.method} {request.url}")

    def tearDown(self) -> None:
        mishaps = self.mishaps.copy()
        self.mishaps.clear()
        self.assertEqual(mishaps, [])

    def visit(self, address: str, width: int = DESK) -> Page:
        self.page.set_viewport_size({"width": width, "height": 800})
        self.page.goto(URL + address)
        return self.page

    def card(self, title: str) -> Locator:
        return self.page.get_by_role("region", name=title, exact=True)

    def search(self, text: str) -> None:
        self.page.get_by_role("searchbox").fill(text)
        self.page.keyboard.press("Enter")

    def says(self, text: str) -> None:
        expect(self.page.get_by_role("main")).to_contain_text(text)

    def test_a_name_leads_to_the_uncounted_guess_and_its_reason_in_two_steps(self) -> None:
        for width in (DESK, PHONE):
            self.visit("", width)
            self.search(" ada lovelace ")
            self.card("Players").get_by_role("link", name="Ada Lovelace").click()

            guess = self.card("Guesses, newest first").get_by_role("row").filter(has_text="a4")
            expect(guess).to_contain_text("not counted It came after the game had ended.")
            expect(guess).to_be_in_viewport(ratio=1)
            self.says("Not paid: the player has rank 3, and the game pays the top 2 ranks")
            expect(self.card("Rejected guesses under this or a similar name")).to_contain_text("has 3 symbols")

    def test_the_keyboard_alone_gets_there(self) -> None:
        page = self.visit("")
        page.keyboard.press("/")
        page.keyboard.type("dan\n")
        link = self.card("Players").get_by_role("link", name="dan")
        expect(link).to_be_visible()
        for _ in range(10):
            if link.evaluate("link => link === document.activeElement"):
                break
            page.keyboard.press("Tab")
        expect(link).to_be_focused()
        page.keyboard.press("Enter")
        self.says("Not paid: none of the player's guesses counted")
        self.says("It came after the game had ended.")

    def test_each_player_is_told_where_their_money_is(self) -> None:
        for address, verdict in [
            ("room-7&player=bob", "Won 600, at rank 1taken"),
            ("jackpot&player=cy", "Won 9,007,199,254,740,991, at rank 1not taken"),
            ("final-3&player=bob", "Nobody is paid yet: the game is held (review)"),
            ("final-3&player=eve", "the player was disqualifiedThe reason given: <b>a bot</b>"),
            ("void-1&player=regular", "Not paid: the game was cancelled"),
            ("tie&player=second", "pays rank 1 only. A winner has the same score, but reached it first"),
            ("classic&player=second", "Not paid: the player has rank 2, and the game pays the best score"),
            ("wordle&player=first", "solved in 1 guess"),
            ("wordle&player=second", "Not paid: the player did not solve it"),
            ("penny&player=second", "Not paid: the player's share was rounded down to 0"),
            ("free&player=first", "Not paid: the game had no pool"),
            ("empty&player=first", "Not paid: the game had too few players"),
            ("final-3&player=mallory", "id_conflict"),
            ("crowd&player=p1", "Nobody is paid yet: the game is still open"),
            ("crowd&player=P1", "This game has no scored guess under this name"),
        ]:
            self.visit(f"?game={address}")
            self.says(verdict)

    def test_a_guess_id_leads_to_its_outcome_and_back(self) -> None:
        page = self.visit("", PHONE)
        self.search("a2")
        self.card("Guesses").get_by_role("link", name="a2").click()
        expect(self.card("Rejected")).to_contain_text("guess has 3 symbols, expected 6")
        page.go_back()
        expect(page.get_by_role("searchbox")).to_have_value("a2")

    def test_a_reused_id_shows_both_its_result_and_its_rejection(self) -> None:
        self.visit("?q=b2")
        rows = self.card("Guesses").locator("tbody tr")
        expect(rows).to_have_text([re.compile("bob.*count"), re.compile("mallory.*id_conflict")])

    def test_a_search_says_that_it_was_cut_short_and_goes_on(self) -> None:
        page = self.visit("?q=regular")
        self.says("The search was cut short")
        page.get_by_role("link", name="Go on searching").click()
        expect(self.card("Players").get_by_role("link", name="void-1", exact=True)).to_be_visible()

    def test_games_are_listed_held_first_and_can_be_filtered(self) -> None:
        page = self.visit("?view=games")
        rows = page.locator("tbody tr")
        expect(rows.first).to_contain_text("final-3held: review")
        page.get_by_text(re.compile(r"\d warnings?")).click()
        expect(page.get_by_text(re.compile(r"held for review \(.*final-3"))).to_be_visible()
        page.get_by_label("Part of an id").fill("ROOM")
        page.get_by_role("button", name="Filter").click()
        expect(rows).to_have_text([re.compile("room-7settledcodemojexgolden3.*1,000")])

    def ask_to_rule(self, address: str, button: str, width: int = DESK) -> Locator:
        self.ruler.set_viewport_size({"width": width, "height": 800})
        self.ruler.goto(URL + address)
        self.ruler.get_by_role("button", name=button).click()
        return self.ruler.get_by_role("dialog")

    def test_a_rule_key_disqualifies_and_settles_after_seeing_what_is_paid(self) -> None:
        main = self.ruler.get_by_role("main")
        for width in (DESK, PHONE):
            game = f"?game=rule-{width}"
            dialog = self.ask_to_rule(game, "Settle", width)
            expect(dialog.locator("tbody tr")).to_have_text(["adaprize75", "bobprize25", "eveclips36"])
            dialog.get_by_role("button", name="Go back").click()

            dialog = self.ask_to_rule(game + "&player=ada", "Disqualify", width)
            expect(dialog.locator("tbody tr")).to_have_text(["bobprize75", "eveprize25"])
            dialog.get_by_label("Reason").fill("<i>a bot</i>")
            expect(dialog).to_be_in_viewport(ratio=1)
            take_picture(self.ruler, f"disqualify-{width}")
            dialog.get_by_role("button", name="Disqualify").click()
            expect(main).to_contain_text("the player was disqualified")

            dialog = self.ask_to_rule(game, "Settle", width)
            expect(dialog.locator("tbody tr")).to_have_text(["bobprize75", "eveprize25"])
            dialog.get_by_role("button", name="Settle").click()
            rulings = self.ruler.get_by_role("region", name="Rulings").locator("tbody tr")
            expect(rulings).to_have_text([re.compile("disqualifyadamax.*<i>a bot</i>"), re.compile("settlemax")])
            expect(main.get_by_role("button", name="Cancel the game")).to_have_count(0)
            take_picture(self.ruler, f"ruled-{width}")

    def test_a_confirmation_that_is_out_of_date_settles_nothing_and_a_cancel_shows_its_refunds(self) -> None:
        dialog = self.ask_to_rule("?game=spoiled", "Settle")
        expect(dialog).to_contain_text("adaprize75")
        login = {"Authorization": f"Bearer {os.environ['PAGE_RULE_KEY']}"}
        self.ruler.request.post(URL + "v1/game.disqualify", headers=login, data={"game": "spoiled", "player": "ada"})
        dialog.get_by_role("button", name="Settle").click()
        expect(dialog).to_contain_text(re.compile("bobprize75.*What it pays has changed"))

        dialog = self.ask_to_rule("?game=spoiled", "Cancel the game")
        expect(dialog.locator("tbody tr")).to_have_text(["bobrefund101", "everefund101", "adarefund202"])
        dialog.get_by_role("button", name="Cancel the game").click()
        expect(self.ruler.get_by_role("main")).to_contain_text("Void: the game was cancelled")

    def test_a_read_key_cannot_rule(self) -> None:
        page = self.visit("?game=final-3", PHONE)
        self.says("To rule on this game, log in with a rule key.")
        expect(page.get_by_role("main").get_by_role("button")).to_have_text(["Find"])
        ask = "([path, options]) => fetch(path, options).then(reply => reply.status)"
        self.assertEqual(page.evaluate(ask, ["page/preview?game=final-3", {}]), 403)
        self.assertEqual(page.evaluate(ask, ["v1/game.settle", {"method": "POST", "body": '{"game":"final-3"}'}]), 403)
        self.mishaps.remove(f"POST {URL}v1/game.settle")

    def test_the_overview_has_the_money_and_rates_from_before_it_was_opened(self) -> None:
        past = [{"seconds_ago": 300, "handled_per_second": 4321, "backlog": 0, "mean_latency_seconds": None}]
        self.assertNotEqual(self.visit("").evaluate("fetch('page/rates').then(reply => reply.json())"), [])
        with self.page.route("**/page/rates?*", lambda route: route.fulfill(json=past)):
            self.visit("")
            expect(self.card("Handled a second")).to_contain_text("peak 4,321 in 5 minutes")
        expect(self.card("Money owed")).to_contain_text(re.compile(r"\d+ games not yet takenPrizes9,007,199,254,74"))
        expect(self.card("Money held")).to_contain_text(re.compile(r"\d games?Pools1,\d00"))

    def test_a_long_board_has_pages(self) -> None:
        page = self.visit("?game=crowd")
        page.get_by_role("link", name="Next").click()
        expect(self.card("Board").locator("tbody tr")).to_have_text([re.compile("p51")])

    def test_large_numbers_keep_their_digits(self) -> None:
        self.visit("?game=jackpot")
        self.says("Weights18446744073709551614")
        self.says('{"ticket":18446744073709551615}')

    def test_odd_names_stay_text_and_have_addresses(self) -> None:
        names = json.loads(os.environ["PAGE_ODD_NAMES"])
        for rank, name in enumerate(names):
            page = self.visit("?game=names")
            link = self.card("Board").get_by_role("link").nth(rank)
            shown = link.inner_text()
            self.assertNotIn("\u202e", shown)
            self.assertEqual(page.locator("main img").count(), 0)
            link.click()
            self.says("counts so far")
            self.assertEqual(parse_qs(urlparse(page.url).query)["player"], [name])
            self.assertEqual(page.locator("h1 bdi").inner_text(), shown)

    def test_a_live_view_keeps_the_keyboard_in_place_and_says_when_it_is_stale(self) -> None:
        page = self.visit("?game=final-3")
        link = self.card("Board").get_by_role("link", name="bob")
        link.focus()
        changed = page.request.get(URL + "page/game?game=final-3", headers={"Authorization": f"Bearer {KEY}"}).json()
        changed["board"]["pool"] = 4321
        with page.route("**/page/game?*", lambda route: route.fulfill(json=changed)):
            self.says("4,321")
            expect(link).to_be_focused()
        with page.route("**/page/game?*", lambda route: route.abort()):
            expect(page.get_by_role("alert")).to_contain_text("may be out of date")
            expect(link).to_be_visible()

    def test_every_view_has_an_address_and_fits_a_phone(self) -> None:
        for name, (address, text) in VIEWS.items():
            page = self.visit(address, PHONE)
            self.says(text)
            expect(page.locator("[aria-busy]")).to_have_count(0)
            too_wide = "all => all.filter(it => it.scrollWidth > it.clientWidth).map(it => it.innerText)"
            self.assertEqual(page.locator("html, section, .stack").evaluate_all(too_wide), [], name)
            if folder := os.environ.get("PAGE_SCREENSHOTS"):
                expect(page.locator("#namespace")).not_to_be_empty()
                for width in (PHONE, DESK):
                    page.set_viewport_size({"width": width, "height": 800})
                    page.screenshot(path=f"{folder}/{name}-{width}.png", full_page=True)


if __name__ == "__main__":
    unittest.main()
