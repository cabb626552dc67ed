"""What a few lines of scikit-learn make of linking: rows that are each other's nearest by TF-IDF."""

from sklearn.feature_extraction.text import TfidfVectorizer

CHARACTERS = 120
LEAST_COSINE = 0.4


def baseline_links(left: list[dict[str, str]], right: list[dict[str, str]]) -> set[tuple[int, int]]:
    names = [name for name in left[0] if name in right[0]]
    texts = [" ".join(row[name][:CHARACTERS] for name in names) for row in (*left, *right)]
    vectors = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), sublinear_tf=True).fit_transform(texts)
    cosines = (vectors[: len(left)] @ vectors[len(left) :].T).toarray()
    best_left = cosines.argmax(axis=0)
    best = enumerate(cosines.argmax(axis=1).tolist())
    return {(a, b) for a, b in best if best_left[b] == a and cosines[a, b] >= LEAST_COSINE}
