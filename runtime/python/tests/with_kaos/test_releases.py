from releases import each_release, facts, surface


@each_release
def test_the_back_end_has_only_grown(release):
    facts.assert_grown(release / "surface/kaos.txt", surface.kaos())
