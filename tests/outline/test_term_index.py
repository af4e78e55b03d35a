from hypothesis import given
from hypothesis import strategies as st

from ctxwin_core._outline.term_index import TermIndex

TEXTS = st.sets(st.sampled_from([*"abcdefghijklmnopqrst", "404"]), max_size=16).map(sorted).map(" ".join)


@given(st.lists(TEXTS, max_size=12, unique=True), st.data())
def test_an_index_gives_the_right_answers_whichever_it_was_made_from(pool, data):
    index = None
    for _ in range(4):
        terms = {text: set(text.split()) for text in pool if data.draw(st.booleans())}
        index = TermIndex(terms, index)
        assert index.novelty.keys() == terms.keys() == set(index.texts_in(index.set_of(terms)))
        for text, own in terms.items():
            others = {other: theirs for other, theirs in terms.items() if other != text}
            assert index.novelty[text] == (len(own.difference(["404"], *others.values())) + 1) / (len(own) + 2)
            third, half, quarter, two = (set(index.texts_in(found)) for found in index.overlap(text))
            with_rare = set(index.texts_in(index.with_rare_term(text, index.set_of(terms), 2)))
            for other, theirs in others.items():
                shared, fewer = own & theirs, min(len(own), len(theirs))
                if shared:
                    assert other in third or 3 * len(shared) < fewer
                    assert other in half or 2 * len(shared) < fewer
                    assert other in quarter or 4 * len(shared) < len(own)
                assert (other in two) == (len(shared) >= max(1, min(2, len(own))))
                is_rare = any(sum(term in each for each in terms.values()) <= 2 for term in shared)
                assert (other in with_rare) == is_rare
