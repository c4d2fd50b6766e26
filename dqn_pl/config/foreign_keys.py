"""Our names for the keys of Stable-Baselines3, RL Zoo, CleanRL and Dopamine."""

# Their names, and ours with any difference in meaning.
_OURS = {
    "total_timesteps n_timesteps": "total_steps",
    "num_iterations": "total_steps, which counts steps: multiply by training_steps",
    "training_steps": "eval.every_steps, and total_steps for the whole budget",
    "env_id game_name environment_name": "env.id",
    "env_kwargs": "env.kwargs",
    "env_wrapper wrapper_class": "env.wrappers",
    "n_envs": "env.num_envs",
    "n_stack stack_size": "env.frame_stack",
    "frameskip": "env.frame_skip",
    "clip_reward reward_clipping": "env.clip_rewards",
    "sticky_actions": "env.sticky_action_probability, which is a probability: true is 0.25",
    "repeat_action_probability action_repeat_probability": "env.sticky_action_probability",
    "terminal_on_life_loss": "env.life_loss_terminal",
    "max_steps_per_episode": "env.max_game_frames, which counts frames: multiply by env.frame_skip",
    "normalize": "env.wrappers, or model.center_input",
    "policy": "model.network: MlpPolicy is mlp, CnnPolicy is nature, MultiInputPolicy is auto",
    "policy_kwargs": "model.network, with model.mlp_hidden for net_arch",
    "net_arch": "model.mlp_hidden",
    "target_update_interval target_network_frequency target_update_period": (
        "model.target_sync_steps, which also counts steps"
    ),
    "tau": "model.target_tau, applied after every update; for their 1.0, leave it null",
    "double_dqn": "model.double",
    "distributional": "model.head categorical",
    "n_atoms num_atoms": "model.atoms",
    "v_min vmin": "model.value_min",
    "v_max vmax": "model.value_max",
    "loss_type": "model.loss: mse is squared",
    "learning_rate": "optimizer.lr",
    "optimizer_class": "optimizer.name",
    "optimizer_kwargs": "optimizer.init_args",
    "eps": "optimizer.adam_eps or optimizer.rmsprop_eps",
    "decay": "optimizer.rmsprop_decay",
    "centered": "optimizer.rmsprop_centered",
    "buffer_size replay_capacity max_capacity": "replay.capacity",
    "learning_starts min_replay_history": "replay.warmup_steps",
    "train_freq": (
        "replay.update_every_steps, which counts the steps of all environments:"
        " multiply by n_envs and divide by gradient_steps"
    ),
    "train_frequency update_period": "replay.update_every_steps",
    "gradient_steps": (
        "replay.update_every_steps, which is steps for one update:"
        " train_freq times n_envs, divided by gradient_steps"
    ),
    "n_steps update_horizon": "replay.n_step",
    "replay_scheme prioritized_replay": "replay.prioritized, which is true or false",
    "optimize_memory_usage": "replay.capacity; each frame is always stored once and compressed",
    "exploration_initial_eps start_e": "epsilon.start",
    "exploration_final_eps end_e epsilon_train": "epsilon.end",
    "exploration_fraction": (
        "epsilon.anneal_steps, which is a number of steps from the end of warm-up, not a fraction:"
        " multiply by total_steps"
    ),
    "epsilon_decay_period": "epsilon.anneal_steps",
    "epsilon_fn": "epsilon.schedule",
    "epsilon_eval": "eval.epsilon",
    "eval_freq": "eval.every_steps, which counts the steps of all environments",
    "n_eval_episodes eval_episodes num_eval_episodes": "eval.games",
    "evaluation_steps": "eval.games, which counts episodes, not steps",
    "save_freq": "checkpoint.snapshot_every_steps, which counts the steps of all environments",
    "log_interval": "log.every_steps, which counts steps, not episodes",
    "capture_video": "log.video_every_steps, which is a number of steps",
    "track": "wandb.mode",
    "wandb_project_name": "wandb.project",
    "wandb_entity": "wandb.entity",
    "exp_name": "wandb.name",
    "tensorboard_log": "trainer.logger, with lightning.pytorch.loggers.TensorBoardLogger",
    "base_dir log_folder": "run_dir",
    "device cuda tf_device": "trainer.accelerator",
    "num_threads": "threads",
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
