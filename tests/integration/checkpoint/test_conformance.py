import asyncio

from langgraph.checkpoint.conformance import checkpointer_test, validate

from rillet.checkpoint import DynamoDBSaver


def test_all_81_conformance_tests_pass(dynamodb, table):
    tables = []

    @checkpointer_test(name="DynamoDBSaver")
    async def provide_saver():
        # A table for each suite, since deleting by run reads every thread in it.
        tables.append(f"{table}-{len(tables)}")
        saver = DynamoDBSaver(tables[-1], client=dynamodb)
        saver.create_table()
        yield saver
        dynamodb.delete_table(TableName=tables[-1])

    results = asyncio.run(validate(provide_saver)).results

    assert [failure for result in results.values() for failure in result.failures] == []
    assert {name: result.tests_passed for name, result in results.items()} == {
        "put": 17,
        "put_writes": 10,
        "get_tuple": 10,
        "list": 16,
        "delete_thread": 5,
        "delete_for_runs": 7,
        "copy_thread": 8,
        "prune": 8,
    }
