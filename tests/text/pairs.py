"""Pairs of answers that the tests of both the similarities and the answer comparison use."""


def parse_pairs(text):
    """Parse "first | second" pairs that are separated by " ; " or by line breaks."""
    pairs = []
    for line in text.strip().splitlines():
        pairs += [tuple(pair.split(" | ")) for pair in line.strip().split(" ; ")]
    return pairs


SAME_TOKENS = parse_pairs("""
    3,000 | 3000 ; three thousand | 3,000 ; 4.50 | 4.5 ; .25 | 0.25 ; −12 | -12 ; minus twelve | -12 ; +8 | 8
    eight | 8.0 ; Forty-two | 42 ; a hundred and six | 106 ; 1.5 million | 1,500,000 ; two point five billion | 2.5e9
    third | 3rd ; twenty-first | 21st ; -$3 | $-3 ; $3 | three dollars ; 15% | 15 percent ; 6kg | 6 kg ; ๗ | 7
    30-60 | 30 to 60 ; $30–$60 | $30 to $60 ; SARS-2 | SARS 2 ; 10² | 10^2 ; 1½ | 1 1/2 ; <=3 | ≤ 3 ; seconds | second
    + | + ; * | * ; isn't dry | is not dry ; cannot fly | can’t fly ; **A** | a ; a vitamin A pill | vitamin a pill
    knives | knife ; halves | half ; lives | life ; shelves | shelf ; teeth | tooth ; men | man ; fungi | fungus
    bacteria | bacterium ; algae | alga ; diagnoses | diagnosis ; mice | mouse ; olives | olive ; midwives | midwife
    July 4th, 1802 | 4 July 1802 ; 22nd of March | March 22 ; zinc ✅ | zinc
""")

DIFFERENT_TOKENS = parse_pairs("""
    12 | -12 ; F# | F ; C | C++ ; .25 | 25 ; <9 | 9 ; 3/4 | 4/3 ; B- | B+ ; A- | A ; £3 | $3 ; 9.11 | 9.9 ; Na | Na+
    vitamin | vitamin A ; hepatitis virus | hepatitis a virus ; 10² | 102 ; hundreds | 100 ; 1.2.30 | 1.2.3
    12 degrees at the north gate | -12 degrees at the north gate ; > 9 mg each day | 9 mg each day
    €3 a head each night | $3 a head each night ; the old C# billing engine | the old C++ billing engine
    not fit to eat | fit to eat ; fit to eat raw | never fit to eat raw ; tea with warm milk | tea without warm milk
    The grey heron doesn't nest on open water | The grey heron nests on open water ; no running water | running water
    the old harbour office is not it | the old harbour office
    unfit for long sea voyages | fit for long sea voyages ; yes, the gate stays open | no, the gate stays open
    1802-03-04 | 1802-04-03 ; == | = ; King Otto VI of Lorne | King Otto VII of Lorne ; €5 | $5 ; 5% | $5 ; 5 | -$5
    net sales increased by 5% | net sales decreased by 5% ; more than 5 long years | less than 5 long years
    5 | $5 million ; 5 | <$5 ; master | master's degree ; not 5 | $5
    not safe to ride but safe to feed | safe to ride and safe to feed ; 不可以游泳 | 可以游泳 ; ไม่กินข้าวเย็น | กินข้าวเย็น
""")
