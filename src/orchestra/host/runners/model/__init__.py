"""The model runner.

Importing pydantic-ai and a provider's SDK takes seconds. So `client`, and all that only it imports, is loaded by
`endpoint.connect` in a thread, and no other module here may import those at the top.
"""
