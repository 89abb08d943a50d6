"""The seven promises, each as a check of the record. None imports the rules that it checks."""
