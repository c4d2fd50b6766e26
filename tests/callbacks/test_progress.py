"""What a run says while it works."""

import pytest
from helpers import cartpole, write_yaml


@pytest.mark.parametrize("games", [0, 2])
def test_it_says_that_the_final_games_are_being_played(cli, games):
    _, said, _ = cli("fit", "--config", write_yaml("c.yaml", cartpole({"eval.final_games": games})))
    assert ("for the final score" in said) == bool(games)
    assert "240/240" in said
