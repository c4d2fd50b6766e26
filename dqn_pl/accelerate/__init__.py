from dqn_pl.algorithm import graphs as graphs
