"""Conflicts and reworded duplicates: training rows that ask one question, with different or equivalent answers."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import product

from kshseek.methods import agreement
from kshseek.methods.examples import MAX_PARTNERS, Example, group_examples
from kshseek.methods.leaks import MAX_REWORDED_SCORE, SAME_QUESTION_SCORE, Finding, Kind
from kshseek.methods.word_matcher import Evidence, QuestionPair, WordMatcher
from kshseek.progress import create_progress_bar
from kshseek.text.answers import Comparison
from kshseek.text.lemmatizer import load_lemmatizer
from kshseek.text.reasoning import extract_final_answer
from kshseek.text.similarities import compute_jaccard

MAX_DISTINCT_ANSWERS = 5  # a prompt with more, such as "Tell me a joke", has no single correct answer
MAX_SHORT_ANSWER = 6  # content lemmas; two longer answers can have few in common and both be correct
MIN_LONG_ANSWER_JACCARD = 0.6

CLOSEST_PAIR_COUNT = 2  # of each question; only these can be a reworded conflict
BASELINE_RANK = 4  # they must be closer than the neighbor at this index by MIN_MARGIN
MIN_MARGIN = 0.1
ALWAYS_SELECTED_SIMILARITY = 0.999  # the same content words
MIN_REWORDED_CONFLICT_SCORE = 0.2  # the similarity of the questions times the contradiction of the answers
MAX_STATEMENT_QUESTION_LENGTH = 300  # in characters, from the end, so that a model does not truncate the answer

# Factors on a possible conflict's score, for what could make both answers correct.
UNDECIDED_WEIGHT = 0.6
OTHER_INPUT_WEIGHT = 0.5  # the passages, the system prompts, or the values in one column differ
UNSHARED_COLUMN_WEIGHT = 0.95

type ExamplePair = tuple[Example, Example]  # the example that a finding is about, and the one that has priority


def compare_training_examples(
    examples: Sequence[Example], neighbors: Iterable[QuestionPair], matcher: WordMatcher
) -> list[Finding]:
    """Return the conflicts and reworded duplicates among `examples`. `neighbors` are pairs of similar questions."""
    lemmatizer = matcher.lemmatizer
    answered = [example for example in examples if example.answers and example.text_key]
    findings: list[Finding] = []
    references = []
    for group in group_examples(answered, _get_input_key).values():
        clusters = _cluster_by_answer(group, lemmatizer)
        if clusters:
            references.append(clusters[0][0])
            findings += _compare_clusters(clusters, lemmatizer)

    for example, other in _pair_same_questions(references, lemmatizer):
        findings += _compare_pair(example, other, lemmatizer)
    findings += _compare_similar_questions(references, neighbors, matcher)
    return findings


def _get_input_key(example: Example) -> Hashable:
    return example.get_prompt_key(), example.system, frozenset(example.metadata.items())


def _cluster_by_answer(group: list[Example], lemmatizer: str) -> list[list[Example]]:
    """Cluster the examples of one input by answer, the most trusted cluster first. An open-ended prompt gets none."""
    clusters: list[list[Example]] = []
    for example in group:
        for cluster in clusters:
            if agreement.compare_examples(example, cluster[0], lemmatizer) is Comparison.EQUIVALENT:
                cluster.append(example)
                break
        else:
            clusters.append([example])
            if len(clusters) > MAX_DISTINCT_ANSWERS:
                return []

    def rank_cluster(cluster: list[Example]) -> tuple[bool, bool, int]:
        return _is_answer_in_passage(cluster[0], lemmatizer), cluster[0].source == group[0].source, len(cluster)

    if len(clusters) > 1:
        clusters.sort(key=rank_cluster, reverse=True)
    return clusters


def _is_answer_in_passage(example: Example, lemmatizer: str) -> bool:
    passage_lemmas = load_lemmatizer(lemmatizer).lemmatize(example.passage)
    return agreement.get_answer_lemmas(example.answers[0], lemmatizer) <= set(passage_lemmas)


def _compare_clusters(clusters: list[list[Example]], lemmatizer: str) -> Iterator[Finding]:
    reference = clusters[0][0]
    for first, *others in clusters:
        for example in others:
            yield from _compare_pair(example, first, lemmatizer)
    for cluster in clusters[1:]:
        for example in cluster:
            for finding in _compare_pair(example, reference, lemmatizer):
                if _is_definite_conflict(example, reference, lemmatizer):
                    yield Finding(Kind.CONFLICT, 1.0, "identical prompt, contradictory answer", example, reference)
                else:
                    yield finding


def _is_definite_conflict(example: Example, reference: Example, lemmatizer: str) -> bool:
    """Within one file, several answers to a prompt may be intended, unless the passage contains only one of them."""
    if example.text != reference.text:
        return False
    if agreement.compare_examples(example, reference, lemmatizer) is not Comparison.CONTRADICTORY:
        return False
    if example.source == reference.source:
        return _is_answer_in_passage(reference, lemmatizer) and not _is_answer_in_passage(example, lemmatizer)
    return True


def _pair_same_questions(references: list[Example], lemmatizer: str) -> list[ExamplePair]:
    """Pair examples that ask one question, but differ in passage, choices, instruction, system prompt or a column."""
    pairs: dict[ExamplePair, None] = {}
    for get_key in (Example.get_prompt_key, lambda example: example.text_key, lambda example: example.question):
        for group in group_examples(references, get_key).values():
            if len(group) == 1:
                continue
            is_open_ended = not _cluster_by_answer(group, lemmatizer)
            for position, example in enumerate(group):
                for other in group[: min(position, MAX_PARTNERS)]:
                    if not is_open_ended or example.answers == other.answers:
                        pairs[example, other] = None
    return list(pairs)


def _compare_pair(example: Example, other: Example, lemmatizer: str) -> Iterator[Finding]:
    """Yield the finding, if any, for two examples that are taken to ask the same question."""
    if not _can_match(example, other):
        return
    comparison = agreement.compare_examples(example, other, lemmatizer)
    if comparison is Comparison.EQUIVALENT:
        if _can_be_duplicate(example, other):
            yield Finding(Kind.REWORDED_DUPLICATE, SAME_QUESTION_SCORE, "equivalent answer", example, other)
    elif _can_conflict(example, other):
        weight = _weigh_answers(example, other, comparison, lemmatizer) * _weigh_inputs(example, other)
        if weight:
            reason = "contradictory answer" if comparison is Comparison.CONTRADICTORY else "different answer"
            yield Finding(Kind.POSSIBLE_CONFLICT, SAME_QUESTION_SCORE * weight, reason, example, other)


def _can_match(example: Example, other: Example) -> bool:
    is_same_row = (example.source, example.row) == (other.source, other.row)
    return not is_same_row and not agreement.is_about_other_input(example, other)


def _can_be_duplicate(example: Example, other: Example) -> bool:
    if not example.is_last_turn or not other.is_last_turn:
        return False
    is_same_prompt = example.get_prompt_key() == other.get_prompt_key()
    return is_same_prompt or agreement.has_specific_answer(example)


def _can_conflict(example: Example, other: Example) -> bool:
    if agreement.has_other_choices(example, other) or agreement.has_other_instruction(example, other):
        return False
    if any(turn.is_generic and (turn.is_multi_turn or example.passage != other.passage) for turn in (example, other)):
        return False
    # Within a file, a question often has another answer for each passage.
    return example.source != other.source or not agreement.has_other_passage(example, other)


def _weigh_answers(example: Example, other: Example, comparison: Comparison, lemmatizer: str) -> float:
    if comparison is Comparison.CONTRADICTORY:
        return 1.0
    lemmas = agreement.get_answer_lemmas(example.answers[0], lemmatizer)
    other_lemmas = agreement.get_answer_lemmas(other.answers[0], lemmatizer)
    is_short = min(len(lemmas), len(other_lemmas)) <= MAX_SHORT_ANSWER
    return UNDECIDED_WEIGHT if is_short or compute_jaccard(lemmas, other_lemmas) >= MIN_LONG_ANSWER_JACCARD else 0.0


def _weigh_inputs(example: Example, other: Example) -> float:
    has_other_value = any(other.metadata.get(name, value) != value for name, value in example.metadata.items())
    has_other_system = bool(example.system and other.system) and example.system != other.system
    if has_other_value or has_other_system or agreement.has_other_passage(example, other):
        return OTHER_INPUT_WEIGHT
    return 1.0 if example.metadata == other.metadata else UNSHARED_COLUMN_WEIGHT


def _compare_similar_questions(
    references: list[Example], neighbors: Iterable[QuestionPair], matcher: WordMatcher
) -> Iterator[Finding]:
    """Decide what each pair would be if it asked one question, and let `matcher` score only those pairs."""
    candidates: dict[Kind, list[Finding]] = {Kind.POSSIBLE_CONFLICT: [], Kind.REWORDED_DUPLICATE: []}
    question_pairs = sorted({(max(pair), min(pair)) for pair in neighbors if pair[0] != pair[1]})
    conflict_pairs = matcher.select_candidates(_select_closest_pairs(question_pairs, matcher), Evidence.NONE)
    duplicate_pairs = matcher.select_candidates(question_pairs, Evidence.TRAINING_ANSWER)
    groups = group_examples(references, lambda example: example.question)
    for pair in create_progress_bar(sorted(conflict_pairs | duplicate_pairs), "Comparing answers"):
        for example, other in _pair_examples(groups.get(pair[0], []), groups.get(pair[1], [])):
            may_conflict = pair in conflict_pairs and _can_conflict(example, other)
            if may_conflict or (pair in duplicate_pairs and _shares_answer_word(example, other, matcher.lemmatizer)):
                for finding in _compare_pair(example, other, matcher.lemmatizer):
                    if may_conflict or finding.kind is Kind.REWORDED_DUPLICATE:
                        candidates[finding.kind].append(finding)

    yield from _score_reworded_conflicts(candidates[Kind.POSSIBLE_CONFLICT], matcher)
    for finding, similarity in _score_questions(candidates[Kind.REWORDED_DUPLICATE], Evidence.TRAINING_ANSWER, matcher):
        yield _mark_as_reworded(finding, similarity)


def _score_questions(findings: list[Finding], evidence: Evidence, matcher: WordMatcher) -> list[tuple[Finding, float]]:
    """Return the findings whose questions `matcher` accepts as paraphrases, each with its similarity."""
    pairs = [(finding.example.question, finding.other.question) for finding in findings]
    similarities = matcher.score_pairs(pairs, evidence)
    return [(finding, similarity) for finding, similarity in zip(findings, similarities, strict=True) if similarity]


def _mark_as_reworded(finding: Finding, weight: float) -> Finding:
    score = SAME_QUESTION_SCORE * MAX_REWORDED_SCORE * weight
    return finding._replace(score=score, reason=f"similar question, {finding.reason}")


def _score_reworded_conflicts(findings: list[Finding], matcher: WordMatcher) -> Iterator[Finding]:
    """Keep the findings whose questions are paraphrases, and whose answers cannot both be correct."""
    paraphrases = _score_questions(findings, Evidence.NONE, matcher)
    statements = []
    estimates = []
    for finding, _ in paraphrases:
        comparison = agreement.compare_examples(finding.example, finding.other, matcher.lemmatizer)
        estimates.append(_weigh_answers(finding.example, finding.other, comparison, matcher.lemmatizer))
        statements.append(_build_statements(finding.example, finding.other))

    contradictions = matcher.verify_contradictions(statements, estimates)
    for (finding, similarity), estimate, verified in zip(paraphrases, estimates, contradictions, strict=True):
        # A model cannot tell what a choice letter stands for.
        contradiction = verified if agreement.has_specific_answer(finding.example) else estimate
        if similarity * contradiction >= MIN_REWORDED_CONFLICT_SCORE:
            yield _mark_as_reworded(finding, similarity * contradiction * _weigh_inputs(finding.example, finding.other))


def _build_statements(example: Example, other: Example) -> tuple[str, str]:
    """Append each answer to the same question, so that the statements differ only in their answers."""
    question = example.question[-MAX_STATEMENT_QUESTION_LENGTH:]
    first, second = (f"{question} {extract_final_answer(turn.answers[0])}" for turn in (example, other))
    return first, second


def _select_closest_pairs(pairs: list[QuestionPair], matcher: WordMatcher) -> list[QuestionPair]:
    """Return each question's closest pairs, if they stand out from its other neighbors.

    A question that is about equally close to many others is an instance of a template, such as "What is the capital
    of …?". Such questions rightly have different answers, and verifying them would take most of the time.
    """
    neighbors = defaultdict(list)
    for pair, similarity in zip(pairs, matcher.estimate_similarities(pairs).tolist(), strict=True):
        for question in pair:
            neighbors[question].append((similarity, pair))
    selected = set()
    for scored_pairs in neighbors.values():
        scored_pairs.sort(reverse=True)
        baseline = scored_pairs[BASELINE_RANK][0] if len(scored_pairs) > BASELINE_RANK else 0
        for similarity, pair in scored_pairs[:CLOSEST_PAIR_COUNT]:
            if similarity >= min(baseline + MIN_MARGIN, ALWAYS_SELECTED_SIMILARITY):
                selected.add(pair)
    return sorted(selected)


def _pair_examples(first_group: list[Example], second_group: list[Example]) -> Iterator[ExamplePair]:
    for first, second in product(first_group[:MAX_PARTNERS], second_group[:MAX_PARTNERS]):
        if first.text_key != second.text_key:
            yield (first, second) if first.index > second.index else (second, first)


def _shares_answer_word(example: Example, other: Example, lemmatizer: str) -> bool:
    """A cheap test that saves the full comparison for most pairs that could only be duplicates."""
    lemmas = agreement.get_answer_lemmas(example.answers[0], lemmatizer)
    return not lemmas.isdisjoint(agreement.get_answer_lemmas(other.answers[0], lemmatizer))
