"""What takes an agent's turns. `interface` says what a runner is, and `kinds` picks one."""
