"""A judge as the reward of a training run: in process, in a trainer's shape, or over HTTP."""
