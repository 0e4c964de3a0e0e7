//! `hack/image`, and its agreement with `hack/Dockerfile`. `hack/e2e` runs the image.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{assert_mentions, command, repository, run};

#[test]
fn the_archive_has_the_files_and_the_settings_that_the_dockerfile_gives_and_is_reproducible() {
    let scratch = tempfile::tempdir().unwrap();
    let image = |arguments: &[&str]| {
        let mut image = command(repository("hack/image"));
        run(image.current_dir(&scratch).args(["--binary", "/usr/bin/env"]).args(arguments), "")
    };
    image(&["example.com/bindery:1", "a.tar"]).ok();
    image(&["example.com/bindery:1", "b.tar"]).ok();
    image(&["--files", "files"]).ok();
    assert_mentions(&image(&["example.com/bindery", "c.tar"]).failed(), &["with a tag"]);
    let compare =
        "cmp a.tar b.tar; tar -xf a.tar; mkdir layer; tar -xf layer.tar -C layer; diff -r layer files
        grep -q CERTIFICATE layer/etc/ssl/certs/ca-certificates.crt; cat config.json";
    let settings = &run(command("sh").current_dir(&scratch).args(["-ec", compare]), "").json()["config"];

    let dockerfile = fs::read_to_string(repository("hack/Dockerfile")).unwrap();
    assert_mentions(&dockerfile, &["hack/image --files /image", "FROM scratch\nCOPY --from=build /image /"]);
    let said = |name: &str| dockerfile.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim();
    let list = |name| serde_json::from_str::<Value>(said(name)).unwrap();
    let expected = json!({
        "User": said("USER"),
        "Env": [said("ENV")],
        "ExposedPorts": {format!("{}/tcp", said("EXPOSE")): {}},
        "Entrypoint": list("ENTRYPOINT"),
        "Cmd": list("CMD"),
    });
    assert_eq!(*settings, expected);
}
