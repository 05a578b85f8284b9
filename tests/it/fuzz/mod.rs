//! Runs each fuzz target on its folder of `inputs`: a few seeds, and whatever
//! has made it fail.

mod targets;

use std::fs;

#[test]
fn no_saved_input_causes_a_fault() {
    for (name, target) in targets::TARGETS {
        let folder = format!("{}/tests/it/fuzz/inputs/{name}", env!("CARGO_MANIFEST_DIR"));
        let inputs: Vec<_> = fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect();
        assert!(!inputs.is_empty(), "{name}");
        for input in inputs {
            println!("{}", input.display());
            target(&fs::read(input).unwrap());
        }
    }
}
