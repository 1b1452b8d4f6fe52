"""Finding things on the studio's pages."""

from axe_playwright_python.sync_playwright import Axe


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def node(page, name):
    return page.locator(f'[data-node="{name}"]')


def step(page, name):
    return page.locator(".step", has=page.get_by_text(name, exact=True))


def status(page):
    return page.locator(".thread > .heading .badge")


def serious_findings(page):
    found = Axe().run(page).response["violations"]
    return [
        (each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")
    ]
