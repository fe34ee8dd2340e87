//! An apply uses the AWS provider process of its plan, and configures it again.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use crate::test_directory::TestDirectory;

/// Appends the provider's process ID to `pids`, and returns the access key in the file `key`.
const AWS_CONFIG: &str = "[default]\ncredential_process = echo $PPID >> pids && sh credentials.sh";

const CREDENTIALS_SCRIPT: &str =
    r#"echo '{"Version": 1, "AccessKeyId": "'$(cat key)'", "SecretAccessKey": "secret"}'"#;

const CONFIG: &str = r#"
variable "command" {}
provider "aws" {
  profile                     = "default"
  shared_config_files         = ["aws-config"]
  skip_credentials_validation = true
  skip_requesting_account_id  = true
}
data "aws_caller_identity" "planned" {}
resource "terraform_data" "step" {
  provisioner "local-exec" { command = var.command }
}
data "aws_caller_identity" "applied" { depends_on = [terraform_data.step] }
output "keys" { value = [data.aws_caller_identity.planned.user_id, data.aws_caller_identity.applied.user_id] }
"#;

/// Answers `GetCallerIdentity` with the access key that signed the request as the user ID.
fn echo_access_key(mut stream: TcpStream) -> std::io::Result<()> {
    let mut reader = BufReader::new(&stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("/");
    let find_field = |prefix| head.split(prefix).nth(1).unwrap().split('/').next().unwrap();
    reader.read_exact(&mut vec![0; find_field("Content-Length: ").parse().unwrap()])?;
    let result = format!("<Account>1</Account><UserId>{}</UserId>", find_field("Credential="));
    let body = format!("<R><GetCallerIdentityResult>{result}</GetCallerIdentityResult></R>");
    write!(
        stream,
        "HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}",
        body.len()
    )
}

/// Applies `CONFIG`, whose provisioner replaces the access key and then runs `command`. Returns the
/// access keys that the two data sources used, and the number of configured processes.
fn apply_config(command: &str) -> (serde_json::Value, usize) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().flatten().try_for_each(echo_access_key));
    let files = [
        ("main.tf", CONFIG),
        ("aws-config", AWS_CONFIG),
        ("credentials.sh", CREDENTIALS_SCRIPT),
        ("key", "OLD"),
    ];
    let directory = TestDirectory::new(&files)
        .with_env("AWS_ENDPOINT_URL", &url)
        .with_env("TF_VAR_command", &format!("echo NEW > key && {command}"));
    directory.plumb("init").ok();
    directory.plumb("apply -auto-approve").ok();
    let process_count = directory.sh("sort -u pids").ok().stdout.lines().count();
    (directory.plumb("output -json keys").ok().json(), process_count)
}

#[test]
fn a_reused_process_resolves_its_credentials_again() {
    assert_eq!(apply_config("true"), (serde_json::json!(["OLD", "NEW"]), 1));
}

#[test]
fn an_idle_process_that_was_killed_is_replaced() {
    assert_eq!(apply_config("kill -9 $(cat pids)"), (serde_json::json!(["OLD", "NEW"]), 2));
}
