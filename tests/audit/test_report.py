import re
from html.parser import HTMLParser

from tests.audit.conftest import make_record

VAULT = "How cold is the Norvik vault?"
MARKUP = "<script>alert(1)</script> {{ 7 * 7 }} <img src=x>"


class PageParser(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags = []
        self.text = ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_render_report_escapes_text_and_marks_differences(audit_records):
    first = [make_record(VAULT, "4 degrees"), make_record(f"Who wrote {MARKUP}?", MARKUP, **{MARKUP: MARKUP})]
    second = [make_record(VAULT, "9 degrees"), make_record(f"Who wrote {MARKUP}?", MARKUP)]
    report = audit_records(first, second).report
    page = PageParser(report)
    assert {"script", "img", "link"}.isdisjoint(tag for tag, _ in page.tags)
    assert MARKUP in page.text
    assert re.findall(r"<mark>(\d)</mark> degrees", report) == ["9", "4"]


def test_render_report_shows_differing_fields(audit_records):
    outputs = audit_records(
        [make_record(VAULT, "4", season="winter", id=1)], [make_record(VAULT, "9", season="summer")]
    )
    assert outputs.findings["differing_fields"].tolist() == ["answer, season"]
    assert "season: winter" in outputs.report
    assert "season: summer" in outputs.report


def test_render_report_action_belongs_to_the_row(audit_records):
    records = [make_record(VAULT, "4 degrees"), make_record(VAULT, "9 degrees")]
    outputs = audit_records(records, test=[{"question": VAULT}])
    assert outputs.findings["kind"].tolist() == ["leak", "leak", "possible conflict"]
    assert set(outputs.findings["action"]) == {"removed"}
    assert 'class="left"' not in outputs.report


def test_format_summary_leads_with_the_gravest_count_and_links_to_sections(audit_records):
    records = [make_record("Who rows?", "Ana")] * 2 + [make_record(VAULT.lower(), "4 degrees")]
    outputs = audit_records(records, test=[{"question": VAULT}])
    assert outputs.summary.splitlines()[:3] == [
        "Possible, for review: 1 of 1 test question possibly leaked, in 1 training row.",
        "Definite: 1 duplicate.",
        "The files in cleaned/ omit 1 of 3 rows.",
    ]
    tags = PageParser(outputs.report).tags
    links = [attributes["href"] for tag, attributes in tags if tag == "a"]
    assert links == [f"#{attributes['id']}" for _, attributes in tags if "id" in attributes]
    assert outputs.findings["score"].is_monotonic_decreasing


def test_format_summary_without_findings_says_what_was_compared(audit_records):
    summary = audit_records([make_record(VAULT, "4 degrees")]).summary
    assert "Definite: none found." in summary
    assert "by words only" in summary
    assert "no --test file" in summary
