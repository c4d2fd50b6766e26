"""Brings what earlier releases stored up to the present format, in memory, as it is read.

| Format | What the next one changed |
|---|---|
| 1 | Environments outside Atari are no longer altered, and layers have other names. |
| 2 | Scores come from beneath the wrappers, and an agent carries what its wrappers learned. |
| 3 | A config holds no secret, a subclass builds its agent, and a search may have many cells. |

These functions take and give plain dicts. tests/fixtures holds files of each format.
"""
