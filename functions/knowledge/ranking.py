"""BM25 over English words and Chinese character bigrams."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator

from knowledge.passages import Passage

K1, B = 1.2, 0.75  # BM25's term-frequency saturation and length normalization.
STOP_WORDS = re.compile(
    r"\b(?:an?|and|are|at|be|by|can|do|does|for|from|how|i|if|in|is|it|me|my|of|on|or|s|t|the|to"
    r"|we|what|when|where|will|with|you|your)\b|怎么|如何|什么|可以|请问|[的了吗呢我你您]"
)


class Index:
    def __init__(self, passages: list[Passage]) -> None:
        self.passages = passages
        # A word in a heading counts twice.
        counts = [Counter(extract_terms(f"{p.heading}\n{p.heading}\n{p.text}")) for p in passages]
        average_length = sum(count.total() for count in counts) / max(len(counts), 1) or 1
        self.weights: dict[str, dict[int, float]] = defaultdict(dict)
        for index, count in enumerate(counts):
            length_norm = K1 * (1 - B + B * count.total() / average_length)
            for term, frequency in count.items():
                self.weights[term][index] = frequency / (frequency + length_norm)

    def search(self, query: str, limit: int) -> list[Passage]:
        scores: dict[int, float] = defaultdict(float)
        for term in sorted(set(extract_terms(query))):
            weights = self.weights.get(term, {})
            idf = math.log((len(self.passages) + 1) / (len(weights) + 0.5))
            for index, weight in weights.items():
                scores[index] += idf * weight
        ranked = sorted(scores, key=lambda index: (-scores[index], index))
        return [self.passages[index] for index in ranked[:limit]]


def extract_terms(text: str) -> Iterator[str]:
    text = STOP_WORDS.sub(" ", unicodedata.normalize("NFKC", text).casefold())
    for chinese, word in re.findall(r"([一-鿿]+)|([^\W_一-鿿]+)", text):
        if word:
            yield stem_word(word)
        else:  # Chinese has no spaces, and most of its words are two characters long.
            yield from (chinese[index : index + 2] for index in range(max(len(chinese) - 1, 1)))


def stem_word(word: str) -> str:
    """Strip common suffixes, so that ship, ships, shipped and shipping are one term."""
    word = re.sub(r"(?<=\w{3})(?:ing|ied|ies|ed|es|e|y|(?<!s)s)$", "", word)
    return re.sub(r"([a-z])\1$", r"\1", word)
