"""The runner that takes an agent's turns by calling a model's API.

Importing pydantic-ai and a provider's SDK takes seconds. So `connection.connect` loads `client`, and all that only
`client` imports, in a thread. No other module here may import those at the top.
"""
