import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kshseek.text.answers import Comparison, compare_answers, is_correct
from tests.text.pairs import DIFFERENT_TOKENS, SAME_TOKENS, parse_pairs

EQUIVALENT = parse_pairs(r"""
    2011-09-08 | 8 September 2011 ; Sept. 8th, 2011 | the 8th of September 2011 ; 25/12/2011 | 12/25/2011
    7:30 PM | 19:30 ; 7 p.m. | 7:00pm ; noon | 12 PM ; 09:15 | 9.15 am
    €3.4 billion | €3.4bn ; $7M | 7 million dollars ; 40k | 40,000 ; USD 12 | $12.00 ; £9 | 9 pounds ; 50 cents | $0.50
    35 per cent | 35% ; 35% | 0.35 ; 3/4 | 0.75 ; 2½ | 2.5 ; 6.1 × 10^3 | 6100 ; 6.1 x 10³ | 6.1e3
    2.5 kg | 2500 grams ; 8 litres | 8 L ; 3 weeks | 21 days ; 100 °C | 212 degrees Fahrenheit ; 36 km/h | 10 m/s
    1 hour and 30 minutes | 90 min ; 4 square metres | 4 m² ; 60 miles per hour | 60 mph ; 30 degrees | 30°C
    2.5bn euros | €2,500 million ; 5 ft 6 in | 66 inches
    about 12 km | 12 km ; 5 | $5 ; 2.5 | 2.50% ; 3 million | ¥3,000,000 ; -8 | -8° ; 4-6 days | 4 to 6 days
    \boxed{17} | 17 ; $\boxed{\dfrac{3}{8}}$ | 0.375 ; Add 9 and 8. #### 17 | 17 ; The answer is **17**. | seventeen
    \boxed{12\text{ cm}} | 0.12 m ; 15\% | 15 percent ; x = 4 | 4 ; 1\frac{1}{4} | 1.25 ; <think>16?</think>17 | 17
    \sqrt{12} | 2\sqrt{3} ; (y+2)^2 | y**2 + 4*y + 4 ; \frac{\pi}{2} | π/2 ; 2^{-3} | 1/8 ; two thirds | 2/3
    B) Oslo | D) Oslo ; (c) Oslo | Oslo ; B | B) Oslo ; Yes | true ; No. | No, it is closed ; It is Oslo | oslo.
    tin and lead | lead and tin ; speed of sound | sound speed ; 2 and 7 | 7 and 2
    never fit to eat raw | not fit to eat raw ; Sonata No. 5 | Sonata 5 ; river otters | one of the river otters
    sulfur dioxide | sulfur dioxide (SO2) ; a week | 7 days ; Monday, 5 March 1990 | 5 March 1990 ; a year | year
    2024-03-05T15:00:00 | 5 March 2024 at 3 pm ; 1990–95 | 1990-1995 ; No, it is not fit to eat | not fit to eat
""")
CONTRADICTORY = parse_pairs(r"""
    Oslo | Bergen ; kinetic energy | thermal energy ; tin and lead | tin and zinc ; North Tarn | South Tarn ; DNA | RNA
    23 | 32 ; -12 | 12 ; 20 | 21 ; 1990 | 1991 ; 9.11 | 9.9 ; 10000000000000000001 | 10000000000000000002 ; $4 | 6
    4 ml each night | 4 l each night ; 8 mV | 8 MV ; 3 km | 3 miles ; 3 km | 3 kg ; €5 | $5 ; $2M | $2bn ; 40% | 0.5
    1 hour 20 minutes | 20 hours 1 minute ; The lease lasts 3 years | 4 years ; 7 am | 7 pm ; 7:30 | 8:30
    2011-09-08 | 9 August 2011 ; 2012 | 8 September 2011 ; 03/04/2011 | 03/04/2012
    (1,7) | (7, 1) ; a - b | b - a ; 2-0 | 0-2 ; 2-0 | 4-2 ; 2:1 | 1:2 ; Ilse taught Bo Lund | Bo Lund taught Ilse
    from Tarn to Fell | from Fell to Tarn ; \frac{4}{5} | \frac{5}{4} ; 1 - 2/k | 1 + 2/k ; 2^5 | 5^2 ; a/b | b/a
    yes | no ; True | No, it is not ; deep | not deep ; fit | unfit ; copper, not zinc | zinc, not copper ; A | C
    vitamin A | vitamin E ; A) Oslo | A) Bergen ; 北京 | 上海
""")
UNDECIDED = parse_pairs(r"""
    03/04/2011 | 3 April 2011 ; 03/04/2011 | 04/03/2011 ; 2011 | 8 September 2011 ; 7:30 | 7:30 pm ; Friday | 8 July
    today | 8 January 2027 ; 3 pm EST | 12 pm PST ; 0.67 | 2/3 ; 3.14 | \pi ; 1 mile | 1.6 km ; 4 weeks | 1 month
    $1.2 million | $1,234,567 ; 3 dozen | 36 ; a dozen | 12 ; half | 50% ; 1500 | 1.5 km ; 007 | 7
    5m | 5 minutes ; 2 hours | 9 km ; €5 | $6 ; about 100 | 98 ; more than 5 | 7 ; 3-1 | 2 ; 2, 7 | 7, 2 ; 5! | 5
    Python 3.10 | Python 3.1 ; [1, 2] | (1, 2) ; price*count | price/count ; ls -l | ls -L ; NO | No2 ; CO | Co
    UK | United Kingdom ; UK | Britain ; Fe | iron ; H2O | water ; colour | color ; Mt Tarn | Mount Tarn ; Oslo | Осло
    President Quill | Ada Quill ; Oslo | Oslo, Norway ; carbon | carbon dioxide ; yes | certainly ; not red | blue
    x > 3 | 3 < x ; e-mail | email ; none | nothing ; Otto VI | Otto the Sixth
    red blood cells | blood cells ; ion-dipole force | dipole-dipole force
    tin, lead and zinc | tin and lead ; tin or lead | tin and lead ; to Oslo | from Oslo
    Bo was taught by Ilse | Bo taught Ilse ; (B) | lead
    Q1 2024 | first quarter of 2024 ; 5 business days | 5 working days ; (500) | -500 ; ($500) | $500 ; 120/80 | 90/60
    100 Mbps | 100 MBps ; £5 | 5 lb ; 5' | 5" ; version 3.10 | version 3.1 ; 5 March 1990 | 5 March ; best | better
    June 1820 | 4 June 1820 ; increased to $5 million | increased by $5 million ; Paris | Paris (Texas)
    John Adams | John Quincy Adams ; two tablets daily | two tablets ; Er kommt | Er kommt nicht ; iron | iron (II)
    Ada Quill | Ada M. Quill ; x[1:] | x[:1] ; ../src | ./src
    Open the side panel and hold the green switch | Restart it from your account settings page
""")


@pytest.mark.parametrize(("first", "second"), EQUIVALENT + SAME_TOKENS)
def test_compare_answers_equivalent(first, second):
    assert compare_answers(first, second) is Comparison.EQUIVALENT


@pytest.mark.parametrize(("first", "second"), CONTRADICTORY)
def test_compare_answers_contradictory(first, second):
    assert compare_answers(first, second) is Comparison.CONTRADICTORY


@pytest.mark.parametrize(("first", "second"), [*UNDECIDED, ("", "Oslo"), ("", ""), ("<think>Oslo", "Oslo")])
def test_compare_answers_undecided(first, second):
    assert compare_answers(first, second) is Comparison.UNDECIDED


@pytest.mark.parametrize(
    ("question", "first", "second", "expected"),
    [
        ("What is the capital of Norway?", "Oslo is the capital of Norway.", "Oslo", "equivalent"),
        ("What is the capital of Norway?", "Oslo is the capital", "The capital is Oslo", "equivalent"),
        ("What is the capital of Norway?", "The capital of Norway is Bergen", "Oslo", "contradictory"),
        ("Is it kinetic or thermal energy?", "stored kinetic energy", "stored thermal energy", "contradictory"),
        ("Which is larger, 8.12 or 8.7?", "8.7 is larger than 8.12", "8.12", "undecided"),
        ("What is 6 less 1?", "5 or 6", "5", "undecided"),
        ("What was the rent in 2019?", "In 2019 the rent was $40k", "$40,000", "equivalent"),
        ("How many days does it take?", "21", "3 weeks", "equivalent"),
        ("How many days does it take?", "3", "3 weeks", "contradictory"),
        ("How many oars has the boat?", "six oars", "8", "contradictory"),
        ("Which version added it?", "2.20", "2.2", "contradictory"),
        ("Which unit is used for power?", "kW", "kilowatts", "equivalent"),
        ("List the metals in order of mass.", "tin and lead", "lead and tin", "undecided"),
        ("What is 12*12?", "144", "12 * 12", "undecided"),
        ("Simplify 6/8.", "0.75", "6/8", "undecided"),
        ("What is the plural of mouse?", "mice", "mouse", "undecided"),
        ("Which Python?", "3.10", "3.1", "undecided"),
        ("Name a bird.", "heron", "swift", "undecided"),
        ("Give a short answer. Which bird is fastest?", "heron", "swift", "contradictory"),
        ("Which metal?\nA) tin\nB) lead", "B", "lead", "equivalent"),
    ],
)
def test_compare_answers_uses_question(question, first, second, expected, lemmatizer):
    assert compare_answers(first, second, question=question, lemmatizer=lemmatizer) == expected


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("C", "equivalent"),
        ("(c)", "equivalent"),
        ("Option C.", "equivalent"),
        (r"\boxed{C}", "equivalent"),
        ("The correct answer is C", "equivalent"),
        ("C. red iron ore", "equivalent"),
        ("A", "contradictory"),
        ("iron ore", "contradictory"),
        ("A) red iron ore", "undecided"),
        ("F", "undecided"),
    ],
)
def test_compare_answers_resolves_choices(answer, expected):
    assert compare_answers(answer, "red iron ore", choices=["slate", "iron ore", "red iron ore"]) == expected


def test_compare_answers_keeps_indentation():
    code = "for item in items:\n    total += item\n{}print(total)"
    assert compare_answers(code.format(""), code.format("    ")) is Comparison.UNDECIDED


def test_compare_answers_prefers_choice_text_to_label():
    assert compare_answers("B", "O", choices=["B", "O", "AB"]) is Comparison.CONTRADICTORY


@pytest.mark.parametrize(
    "text",
    [
        "9**9**9",
        "9^{9^{9^{9}}}",
        "1e999999999",
        "2 m^99999999",
        r"\binom{99999999}{9999999}",
        "(" * 45 + "x+1" + ")" * 45,
        "1," * 290,
        "9" * 5000,
        "\\boxed{" * 5000,
        "1/0",
        "99/99/2011",
    ],
    ids=lambda text: text[:20],
)
def test_compare_answers_terminates_in_worker_thread(text):
    with ThreadPoolExecutor(1) as executor:
        assert executor.submit(compare_answers, text, "2 + 3").result() is not Comparison.EQUIVALENT


def test_compare_answers_does_not_execute_text(tmp_path):
    marker = tmp_path / "marker"
    assert compare_answers(f"open({str(marker)!r}, 'w') + 1", "1 + 1") is not Comparison.EQUIVALENT
    assert not marker.exists()


def test_compare_answers_imports_no_parser_for_plain_words():
    code = (
        "import sys; from kshseek.text.answers import compare_answers; compare_answers('red ore', 'slate');"
        "assert not {'pint', 'sympy', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


FRAGMENTS = r"0 1 12 2011 .5 - + / ^ ( ) , : % $ km °C pm May not and A B) x \frac{1}{2} one value0 tin".split()  # noqa: SIM905
ANSWERS = st.lists(st.sampled_from([*FRAGMENTS, " ", " ", " "]), max_size=8).map("".join) | st.text(max_size=12)


@given(ANSWERS, ANSWERS)
def test_compare_answers_is_symmetric_and_reflexive(first, second):
    assert compare_answers(first, second) is compare_answers(second, first)
    assert compare_answers(first, first) is not Comparison.CONTRADICTORY


@pytest.mark.parametrize(("answer", "gold_answer"), DIFFERENT_TOKENS)
def test_is_correct_rejects_other_sign_symbol_or_negation(answer, gold_answer, lemmatizer):
    assert is_correct(answer, [gold_answer], lemmatizer=lemmatizer) is False


def test_is_correct_accepts_any_gold_answer():
    assert is_correct("SRC", ["Salt Road Company", "SRC"]) is True


def test_is_correct_is_none_without_gold_answer():
    assert is_correct("tin", ["", " "]) is None
