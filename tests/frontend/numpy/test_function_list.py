from docs.list_functions import PAGE, page


def test_the_page_lists_what_is_registered():
    assert PAGE.read_text() == page(), "run `make docs`"
