from mottrack.testing import check_cost, check_embedder, check_tracker


def test_contracts():
    check_embedder("thumbnail")
    check_cost("steady_height:weight=2")
    check_tracker("second_look")
