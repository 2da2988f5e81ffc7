import pytest

from toolbudget import Tool
from toolbudget.effects import is_destructive, is_read_only

READ_ONLY, DESTRUCTIVE = {"readOnlyHint": True}, {"destructiveHint": True}


@pytest.mark.parametrize(
    ("name", "description", "hints", "expected"),
    [
        ("berth_search", "", {}, "reads"),
        ("getRefund", "Returns a refund.", {}, "reads"),
        ("list_trash", "List deleted files.", {}, "reads"),
        ("get_cancellation_fee", "", {}, "reads"),
        ("page_scrape", "Scrapes a page.", {}, "reads"),
        ("part_scrap", "Scraps a part.", {}, "destroys"),
        ("issue_list", "", {}, "reads"),
        ("run_report", "", READ_ONLY, "reads"),
        ("arrears", "Shows who owes what.", {}, "reads"),
        ("arrears", "", {}, "neither"),
        ("get_or_create_user", "", {}, "neither"),
        ("CheckInAsset", "Returns an asset to stock.", {}, "neither"),
        ("check_stock", "Updates the count of a bin.", {}, "neither"),
        ("get_next_job", "", {"readOnlyHint": False}, "neither"),
        ("update_user", "", READ_ONLY, "neither"),
        ("clear_history", "Clear the history.", READ_ONLY, "neither"),
        ("transfer_funds", "Transfers money between accounts.", READ_ONLY, "neither"),
        ("notify", "Send an email to the user.", READ_ONLY, "neither"),
        ("transfer_status", "The state of a transfer.", READ_ONLY, "reads"),
        ("run_query", "Run a query.", READ_ONLY, "reads"),
        ("get_draft", "Gets a draft, and never deletes it.", READ_ONLY, "reads"),
        ("tidy", "Finds old files and deletes them.", READ_ONLY, "destroys"),
        ("manage_logs", "This tool allows you to delete logs.", READ_ONLY, "destroys"),
        ("clear_cache", "", READ_ONLY, "neither"),
        ("reset_database", "Back to the seed data.", READ_ONLY, "neither"),
        ("empty_bin", "Empties the bin.", READ_ONLY, "neither"),
        ("empty_seats", "The seats that are free.", READ_ONLY, "reads"),
        ("move_history", "Returns the moves of a game.", READ_ONLY, "reads"),
        ("files", "Files API. Deletes the given file.", READ_ONLY, "destroys"),
        ("recipe", "Given an id, deletes the recipe.", READ_ONLY, "destroys"),
        ("manage_files", "List, move or delete files.", READ_ONLY, "destroys"),
        ("tidy", "Frees space by deleting old files.", READ_ONLY, "destroys"),
        ("pop", "Returns the next message and removes it from the queue.", READ_ONLY, "destroys"),
        ("list_files", "Lists files. It does not change or delete any.", READ_ONLY, "reads"),
        ("list_files", "Lists files. Use it to find ids before you move or delete one.", READ_ONLY, "reads"),
        ("saveDoc", "Drops a document into the folder.", {}, "neither"),
        ("post_v2_orders_id_void", "", {}, "destroys"),
        ("list_item_delete", "", {}, "destroys"),
        ("search_index_delete", "", {}, "destroys"),
        ("saved_search_drop", "", READ_ONLY, "destroys"),
        ("lookup_table_update", "", {}, "neither"),
        ("find_replace", "", {}, "neither"),
        ("search_updates", "", {}, "reads"),
        ("search_by_last_update", "", {}, "reads"),
        ("search_status_update", "Finds a status update.", {}, "reads"),
        ("pop_message", "Returns and removes the next message.", READ_ONLY, "destroys"),
        ("find_and_remove", "", {}, "destroys"),
        ("delete_note", "", READ_ONLY, "destroys"),
        ("get_rid", "Permanently deletes a note.", READ_ONLY, "destroys"),
        ("tidy", "Empties the bin. This cannot be undone.", {}, "destroys"),
        ("compute.instances.delete", "", {}, "destroys"),
        ("compute_instances_stop", "", {}, "writes"),
        ("compute_commit_hash", "Computes the hash of a commit.", {}, "reads"),
        ("manage_users", "List, create or delete users.", {}, "destroys"),
        ("users", "Get or update a user.", {}, "writes"),
        ("users", "List and filter users.", {}, "reads"),
        ("return_order", "Return a delivered order and refund the customer.", {}, "writes"),
        ("get_report", "", DESTRUCTIVE, "destroys"),
    ],
)
def test_a_tool_is_judged_by_its_words_and_hints(name, description, hints, expected):
    tool = Tool(name, description, extras={"annotations": hints})
    assert (is_read_only(tool), is_destructive(tool)) == (expected == "reads", expected == "destroys")
