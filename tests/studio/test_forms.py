"""The graph gets what the person meant. Everything is typed key by key."""

from playwright.sync_api import expect
from support.serving import until

NOT_A_NUMBER = "Write a number in digits"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def retype(place, name, text):
    box = place.get_by_label(name, exact=True)
    box.press("ControlOrMeta+a")
    box.press("Delete")
    box.press_sequentially(text)
    return box


def group(page, name):
    return page.get_by_role("group", name=name, exact=True)


def answers(server, thread):
    until(lambda: not server.state(thread)["next"])
    return server.state(thread)["values"]["answers"]


def test_numbers_are_read_as_people_type_them(server, visit, poll, thread):
    numbers = {"amount": {"type": "number"}, "count": {"type": "integer"}}
    lines = [{"amount": 5}, {"amount": 7, "count": 3}]
    [path] = poll({"question": {"lines": lines}, "schema": {"properties": numbers, "required": ["amount"]}})
    page = visit(path)
    amount, count = page.locator(".notes").nth(0), page.locator(".notes").nth(1)
    assert [page.get_by_label(name).get_attribute("placeholder") for name in ("Amount", "Count")] == [
        None,
        "3",
    ]
    readings = {
        "1.234,50": "1 234.50",
        "1,234.50": "1 234.50",
        "950,75": "950.75",
        "1.234.567": "1 234 567",
        "-$1 200": "-1 200",
        "0,125": "0.125",
        ".5": "0.5",
    }
    for typed, reading in readings.items():
        retype(page, "Amount", typed)
        expect(amount).to_have_text(f"Read as {reading}")
    refusals = {
        "2k": NOT_A_NUMBER,
        "1,23,4": NOT_A_NUMBER,
        "9007199254740993": "more digits",
        "15.000": "15 000 or 15.",
    }
    for typed, refusal in refusals.items():
        retype(page, "Amount", f"{typed}\n")
        expect(amount.locator(".wrong")).to_contain_text(refusal)
    amount.get_by_role("button").first.click()
    retype(page, "Count", "2,5\n")
    expect(count.locator(".wrong")).to_have_text("Write a whole number.")
    retype(page, "Count", "1.500").hover()
    page.mouse.wheel(0, 120)
    press(page, "Send")
    expect(page.locator(".outcome .facts dd")).to_have_text(["15000", "1500"])
    assert answers(server, thread) == [{"amount": 15000, "count": 1500}]


def test_a_tall_form_is_checked_as_a_whole_and_keeps_what_was_typed(server, visit, poll, thread):
    [path] = poll({"question": "Pay?", "schema": "payment"})
    page = visit(f"{path}?lang=es", "finance", viewport={"width": 1100, "height": 600})
    expect(page.get_by_label("City")).to_have_value("Lima")
    expect(page.locator(".request textarea.code")).to_have_count(0)
    retype(page, "Importe", "25.000,5")
    page.get_by_label("Already paid").select_option("No")
    retype(page, "Last digits", "12")
    page.get_by_label("Slow").uncheck()
    retype(page, "Tags", "")
    retype(page, "Memo", "")
    page.get_by_label("Tipo de Reference").select_option("Texto")
    retype(page, "Reference", "007")
    page.get_by_label("Due").press_sequentially("03")
    press(page, "Enviar")
    expect(page.locator(".wrong")).to_have_text(["La fecha está incompleta."])
    page.get_by_label("Due").fill("2025-03-18")
    press(page, "Enviar")
    expect(page.locator(".wrong")).to_contain_text(["Debe ser 20 000 o menos.", "No tiene la forma esperada"])
    expect(page.get_by_label("Importe")).to_be_focused()
    assert len(server.http.get(f"/threads/{thread}/runs").json()) == 1

    page.get_by_label("Tipo de Method").select_option("Transfer")
    retype(page, "Iban", "PE1")
    retype(page, "Importe", "13\n")
    expect(page.locator(".wrong")).to_have_text(["13 is unlucky"])
    retype(page, "Importe", "950,75\n")
    expect(page.locator(".outcome")).to_contain_text("950,75")
    assert answers(server, thread) == [
        {
            "amount": 950.75,
            "already_paid": False,
            "method": {"kind": "transfer", "iban": "PE1"},
            "speeds": [],
            "tags": [],
            "memo": None,
            "payer": {"city": "Lima", "zip": "15001", "country": "PE"},
            "due": "2025-03-18",
            "reference": "007",
        }
    ]


def test_no_button_drops_what_was_typed_or_asks_for_more_than_it_needs(server, visit, poll, thread):
    call = {"action": "pay", "args": {"amount": 1200.5, "memo": None}}
    allowed = dict.fromkeys(["allow_accept", "allow_edit", "allow_respond", "allow_ignore"], True)
    request = {"action_request": call, "config": allowed, "description": "Pay the invoice"}
    titled = {"oneOf": [{"const": 1, "title": "Today"}, {"const": 7, "title": "Next week"}]}
    paths = poll(
        {"question": "Ship?"},
        {"question": "Approve?", "schema": "verdict"},
        {"question": "When?", "schema": titled},
        {"question": request},
        {"question": [request] * 3},
        {
            "question": {
                **request,
                "action_request": {"action": "pay", "args": {"id": 2**60 + 1, "amount": 1}},
            }
        },
    )
    page = visit(paths[0], "finance")

    def finish(button, then=None):
        press(page, button)
        expect(page.get_by_text("Your answer was recorded")).to_be_visible()
        then and page.goto(paths[then])

    retype(page, "Your answer", "only half")
    expect(page.get_by_role("button", name="Yes")).to_be_disabled()
    finish("Send", then=1)
    group(page, "Approved").get_by_role("button", name="Yes").click()
    expect(page.locator(".wrong")).to_have_text("Fill this in.")
    finish("No", then=2)
    finish("Next week", then=3)
    press(page, "Edit")
    retype(page, "Amount", "900")
    retype(page, "Memo", "agreed")
    expect(page.get_by_role("button", name="Accept")).to_be_disabled()
    finish("Send", then=4)
    for number, decision in enumerate(["Accept", "Ignore", "Respond"], 1):
        press(group(page, f"{number}. Pay"), decision)
    retype(page, "Answer", "Ask Ana")
    finish("Send", then=5)
    expect(page.locator(".request")).to_contain_text("115292150460684????")
    press(page, "Edit")
    retype(page, "Amount", "2\n")
    expect(page.locator(".wrong")).to_contain_text("more digits than can be sent exactly")
    press(page, "Discard it")
    finish("Accept")
    assert answers(server, thread) == [
        "only half",
        {"approved": False, "reason": ""},
        7,
        [{"type": "edit", "args": {"action": "pay", "args": {"amount": 900, "memo": "agreed"}}}],
        [
            {"type": "accept", "args": call},
            {"type": "ignore", "args": None},
            {"type": "response", "args": "Ask Ana"},
        ],
        [{"type": "accept", "args": None}],
    ]


def test_a_run_starts_once_with_typed_input_and_new_input_keeps_the_rest(server, visit, thread):
    def threads():
        return server.post("/threads/search", graph_id="ordering", values={"customer": thread}).json()

    def seen(count):
        until(
            lambda: [len(each["values"]["log"]) for each in threads() if each["status"] != "busy"] == [count]
        )
        return threads()[0]["values"]["log"][-1]

    page = visit("/studio/start?graph=ordering")
    press(page, "Start run")
    expect(page.locator(".wrong")).to_have_text(["Fill this in."])
    retype(page, "Customer", thread)
    page.get_by_label("Speed").first.select_option("Fast")
    retype(page, "Coupon", "")
    press(page, "Add to Lines")
    retype(page, "Item", "tea")
    retype(page, "Price", "0")
    retype(page, "Region", "south")
    press(page, "Start run")
    expect(group(page, "Lines 1").locator(".wrong")).to_have_text("This must be more than 0.")
    retype(page, "Price", "1.234,50")
    page.route("**/input", lambda route: route.fetch() and route.abort(), times=1)
    press(page, "Start run")
    expect(page.locator("form").get_by_role("alert")).to_contain_text("cannot be reached")
    press(page, "Start run")
    page.get_by_role("link", name="Open its thread").click()
    first = seen(1)
    assert first == (
        f"{{'customer': '{thread}', 'speed': <Speed.FAST: 'fast'>, 'copies': 1, 'coupon': None, "
        "'lines': [Line(item='tea', price=Decimal('1234.5'))], 'billing': None, 'shipping': None} "
        "Shop(region='south', speed=<Speed.SLOW: 'slow'>)"
    )

    page.get_by_role("link", name="New input").click()
    expect(page.get_by_label("Region")).to_have_value("south")
    expect(page.get_by_label("Graph", exact=True).and_(page.locator("select"))).to_have_count(0)
    retype(page, "Copies", "2\n")
    expect(page.locator(".wrong")).to_contain_text("Answer the question first")
    page.get_by_label("Drop the question").check()
    press(page, "Start run")
    assert seen(2) == first.replace("'copies': 1", "'copies': 2")
    at = threads()[0]["thread_id"]
    assert server.post("/input", thread_id=at).json()["waiting"]
    assert "belongs to the graph" in server.post("/input", thread_id=at, graph_id="chat").json()["detail"]


def test_an_edit_is_checked_and_can_set_a_key_that_has_no_value(server, visit, thread):
    given = {"customer": thread, "shipping": {"city": "Lima"}, "speed": "fast"}
    run = server.post("/input", graph_id="ordering", input=given).json()
    server.join(run)
    page = visit(f"/studio/threads/{run['thread_id']}")
    page.locator(".timeline").get_by_text("Input").first.click()
    press(page, "Edit and fork")
    retype(group(page, "shipping"), "Zip", "abc")
    retype(group(page, "billing"), "City", "Cusco")
    page.get_by_label("speed").select_option("Slow")
    page.locator(".editor h2").click()
    page.keyboard.press("ArrowRight")
    press(page, "Fork and run")
    expect(group(page, "shipping").locator(".wrong")).to_contain_text("does not have the expected form")
    retype(group(page, "shipping"), "Zip", "15001\n")
    expect(page.get_by_role("button", name="Compare branches")).to_be_visible()
    until(lambda: "Cusco" in str(server.state(run["thread_id"])["values"]["log"]))
    [seen] = server.state(run["thread_id"])["values"]["log"]
    assert "Speed.SLOW: 'slow'>, 'copies'" in seen
    assert (
        "'billing': Address(city='Cusco', zip='00000', country='PE'), 'shipping': Address(city='Lima', zip='15001'"
        in seen
    )
