"""What users declare, and the registry of a deployment's agents. Imports no LangChain."""
