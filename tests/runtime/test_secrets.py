from swarmd.runtime.secrets import KEPT_PER_SOURCE, holds_secret, redact, remember


def test_a_token_that_is_replaced_again_and_again_neither_piles_up_nor_displaces_another_secret():
    remember("made-up-lasting-key", "a key file")
    tokens = [remember(f"made-up-token-{number:04}", "an hourly token") for number in range(1000)]
    assert [token for token in tokens if holds_secret(token)] == tokens[-KEPT_PER_SOURCE:]
    assert redact("made-up-lasting-key") == "[secret]"


def test_a_secret_that_is_read_again_counts_as_the_newest():
    for number in range(3 * KEPT_PER_SOURCE):
        remember("made-up-old-and-new", "a file")
        remember(f"made-up-other-{number:04}", "a file")
    assert holds_secret("made-up-old-and-new")


def test_a_secret_inside_a_longer_one_leaves_none_of_that_showing():
    remember("made-up-inner", "one")
    remember("made-up-inner-and-more", "two")
    assert redact("made-up-inner-and-more") == "[secret]"
