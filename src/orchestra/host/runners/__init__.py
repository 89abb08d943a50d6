"""The runners, which take an agent's turns. `interface` defines a runner, and `factory` creates one."""
