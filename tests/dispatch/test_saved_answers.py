"""What isl has answered for a trace is kept on disk."""

from sdfgjit.analysis.answers import recorded
from sdfgjit.dispatch.cache import answers
from sdfgjit.dispatch.cache.answers import saved_answers


def traced():
    pass


def ask(*questions, uses_cache=True):
    """The questions that had to be answered anew."""
    answered = []

    @recorded
    def length(text):
        answered.append(text)
        return len(text) or None

    with saved_answers(traced, uses_cache):
        assert list(map(length, questions)) == [len(each) or None for each in questions]
    return answered


def test_only_new_questions_are_answered_and_old_ones_are_dropped_in_time(monkeypatch):
    monkeypatch.setattr(answers, "_MOST_UNUSED", 2)
    assert ask("a", "", "ccc") == ["a", "", "ccc"]
    assert ask("", "a") == []
    assert ask("dddd") == ["dddd"]
    assert ask("a", "", "ccc", "dddd") == ["a"]


def test_nothing_is_written_without_a_question_or_without_the_cache(cache_folder):
    ask()
    ask("a", uses_cache=False)
    assert not cache_folder.exists()
