"""Our names for the commonest keys of Stable-Baselines3, RL Zoo, CleanRL and Dopamine."""

# Their names, and ours with any difference in meaning.
_OURS = {
    "total_timesteps n_timesteps": "total_steps",
    "num_iterations": "total_steps, which counts steps: multiply by training_steps",
    "env_id game_name environment_name": "env.id",
    "env_kwargs": "env.kwargs",
    "env_wrapper wrapper_class": "env.wrappers",
    "n_envs": "env.num_envs",
    "n_stack stack_size": "env.frame_stack",
    "sticky_actions repeat_action_probability": "env.sticky_action_probability, usually 0.25",
    "terminal_on_life_loss": "env.life_loss_terminal",
    "max_steps_per_episode": "env.max_game_frames, which counts frames: multiply by env.frame_skip",
    "policy policy_kwargs": "model.network: MlpPolicy is mlp, and CnnPolicy is nature",
    "net_arch": "model.mlp_hidden",
    "target_update_interval target_update_period": "model.target_sync_steps",
    "target_network_frequency": "model.target_sync_steps",
    "tau": "model.target_tau, applied after every update; for their 1.0, leave it null",
    "n_atoms num_atoms": "model.atoms",
    "v_min vmin": "model.value_min",
    "v_max vmax": "model.value_max",
    "learning_rate": "optimizer.lr",
    "buffer_size replay_capacity max_capacity": "replay.capacity",
    "learning_starts min_replay_history": "replay.warmup_steps",
    "train_frequency update_period": "replay.update_every_steps",
    "train_freq gradient_steps": "replay.update_every_steps: train_freq * n_envs / gradient_steps",
    "n_steps update_horizon": "replay.n_step",
    "exploration_initial_eps start_e": "epsilon.start",
    "exploration_final_eps end_e epsilon_train": "epsilon.end",
    "exploration_fraction epsilon_decay_period": "epsilon.anneal_steps: steps, not a fraction",
    "epsilon_eval": "eval.epsilon",
    "eval_freq": "eval.every_steps, which counts the steps of all environments",
    "n_eval_episodes eval_episodes": "eval.games",
    "track": "wandb.mode",
    "wandb_project_name": "wandb.project",
    "device cuda": "trainer.accelerator",
    "atari_rules": "env.frame_skip, env.frame_stack, env.preprocessing and env.clip_rewards",
}
_BY_NAME = {name: ours for names, ours in _OURS.items() for name in names.split()}


def our_name(key: str) -> str:
    """A sentence with our name for another library's key, to append to a message; or nothing.

    Any part may be theirs, as in `JaxDQNAgent.update_period` and `policy_kwargs.net_arch`.
    """
    parts = key.lower().replace("-", "_").split(".")
    known = (_BY_NAME[part] for part in reversed(parts) if part in _BY_NAME)
    return next((f" Here that is {ours}." for ours in known), "")
