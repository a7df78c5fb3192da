pub fn entries() -> Vec<super::Entry> {
    Vec::new()
}
