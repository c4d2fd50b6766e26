from dqn_pl.support.plain_data import decode as decode
from dqn_pl.support.plain_data import encode as encode
