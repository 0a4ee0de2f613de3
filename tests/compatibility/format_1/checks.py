def test_threshold(safety_results):
    assert safety_results.candidate.threshold is not None
