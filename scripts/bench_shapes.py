"""The configurations that `scripts/bench` times. Each takes a size and gives its files.

Every shape declares `var.edition`; the `edit` step gives it another value.
"""

import json
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import ClassVar

Files = dict[str, str]
EDITION = 'variable "edition" { default = "a" }\n'


def flat(size: int) -> Files:
    """One counted resource of a plugin provider."""
    return root(f"""
resource "null_resource" "node" {{
  count    = {size}
  triggers = {{ name = "node-${{count.index}}", rack = count.index % 7, edition = var.edition }}
}}""")


def paired(size: int) -> Files:
    """Servers that each pick their own item out of a splat."""
    return root(f"""
resource "terraform_data" "script" {{
  count = {size // 2}
  input = "hostname web-${{count.index}}${{var.edition}}"
}}
resource "null_resource" "server" {{
  count    = {size // 2}
  triggers = {{ script = element(terraform_data.script[*].output, count.index) }}
}}""")


def modules(size: int) -> Files:
    """Many instances of a module with four objects, locals and an output."""
    unit = """
variable "name" { type = string }
locals { labels = { name = upper(var.name), tier = "web" } }
resource "random_id" "suffix" { byte_length = 4 }
resource "terraform_data" "settings" { input = jsonencode(local.labels) }
resource "null_resource" "node" {
  count    = 2
  triggers = merge(local.labels, { id = random_id.suffix.hex, sum = md5(terraform_data.settings.output) })
}
output "name" { value = "${var.name}-${random_id.suffix.hex}" }
"""
    return {"unit/main.tf": unit} | root(f"""
module "unit" {{
  source = "./unit"
  count  = {size // 4}
  name   = "unit-${{count.index}}${{var.edition}}"
}}
output "names" {{ value = module.unit[*].name }}""")


def blocks(size: int) -> Files:
    """Separately written `terraform_data` blocks that form a tree."""
    return linked(size, lambda at: at // 4)


def chain(size: int) -> Files:
    """Blocks that each refer to the one before."""
    return linked(size, lambda at: at - 1)


def deep(size: int) -> Files:
    """Stacks of 25 nested modules, with an object and a passed-on value at each level. OpenTofu cannot install 50."""

    def level(depth: int) -> str:
        inner = f'module "inner" {{\n  source = "../level{depth + 1}"\n  path = terraform_data.here.output\n}}'
        last = depth == 25
        return f"""
variable "path" {{ type = string }}
resource "terraform_data" "here" {{ input = "${{var.path}}/{depth}" }}
{"" if last else inner}
output "path" {{ value = {"terraform_data.here.output" if last else "module.inner.path"} }}
"""

    return {f"level{depth}/main.tf": level(depth) for depth in range(1, 26)} | root(f"""
module "stack" {{
  source = "./level1"
  count  = {size // 25}
  path   = "${{count.index}}${{var.edition}}"
}}
output "paths" {{ value = module.stack[*].path }}""")


def calls(size: int) -> Files:
    """Separately written calls of one module, which has two objects and 20 variables and outputs."""
    unit = "".join(
        f'variable "v{at}" {{ default = "{at}" }}\noutput "o{at}" {{ value = "${{var.v{at}}}${{terraform_data.b.id}}" }}\n'
        for at in range(20)
    )
    unit += 'resource "terraform_data" "a" { input = [var.v0, var.v1] }\n'
    unit += 'resource "terraform_data" "b" { input = terraform_data.a.output }\n'

    def call(at: int) -> str:
        parent = f"module.m{at // 8}.o3" if at else "var.edition"
        return f'module "m{at}" {{\n  source = "./unit"\n  v0 = {parent}\n}}\n'

    return {"unit/main.tf": unit} | root("".join(map(call, range(size // 2))))


def lookups(size: int) -> Files:
    """Instances that each search one large table, in the ways that people write."""
    table = {f"host-{at}": {"zone": f"z{at % 3}", "port": at} for at in range(size // 2)}
    return {"hosts.json": json.dumps(table)} | root("""
locals {
  hosts = jsondecode(file("hosts.json"))
  names = keys(local.hosts)
}
resource "terraform_data" "host" {
  for_each = local.hosts
  input = {
    zone  = lookup(local.hosts, each.key).zone
    known = contains(local.names, each.key)
    place = index(local.names, each.key)
    peers = length(each.value.port % 2 == 0 ? local.names : [])
    label = try(local.hosts[each.key].label, var.edition)
  }
}
resource "terraform_data" "record" {
  count = length(local.names)
  input = [(values(terraform_data.host)[*].id)[count.index], values(terraform_data.host)[count.index].output.zone]
}""")


def sets(size: int) -> Files:
    """One object of a plugin provider with a set of that many nested blocks."""
    return root(f"""
locals {{ numbers = flatten([for a in range({size // 100}) : [for b in range(100) : a * 100 + b]]) }}
resource "archive_file" "site" {{
  type        = "zip"
  output_path = "site.zip"
  dynamic "source" {{
    for_each = local.numbers
    content {{
      filename = "page-${{source.value}}.txt"
      content  = source.value % 10 == 0 ? var.edition : "text"
    }}
  }}
}}""")


def strings(size: int) -> Files:
    """Ten objects that each hold a text of that many kilobytes."""
    text = "".join(f"{at:09} {'x' * 89}\n" for at in range(size * 10))
    return {"text.txt": text} | root("""
resource "terraform_data" "text" {
  count = 10
  input = "${count.index}${var.edition}\\n${file("text.txt")}"
}""")


def aliases(size: int) -> Files:
    """One configuration of a plugin provider for every 20 objects."""
    return root(
        "".join(
            f"""
provider "null" {{ alias = "p{at}" }}
resource "null_resource" "n{at}" {{
  provider = null.p{at}
  count    = 20
  triggers = {{ edition = var.edition }}
}}"""
            for at in range(size // 20)
        )
    )


def remote(size: int) -> Files:
    """Ten dependent tiers of objects behind an API on loopback that takes 100 ms to answer."""
    server = SlowServer(("127.0.0.1", 0), SlowStore)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    tiers = "".join(
        f"""
resource "restapi_object" "tier{at}" {{
  count = {size // 10}
  path  = "/things"
  data  = jsonencode({{ id = "{at}.${{count.index}}", over = {f"restapi_object.tier{at - 1}[count.index].id" if at else "var.edition"} }})
}}"""
        for at in range(10)
    )
    return root(f"""
terraform {{
  required_providers {{ restapi = {{ source = "hashicorp/restapi" }} }}
}}
provider "restapi" {{
  uri                  = "http://127.0.0.1:{server.server_port}"
  write_returns_object = true
}}{tiers}""")


def root(text: str) -> Files:
    return {"main.tf": EDITION + text + "\n"}


def rules(size: int) -> Files:
    """`blocks`, with a rule in `plumb.hcl` for every tenth block. Half of the patterns have no literal name."""

    def format_rule(index: int) -> str:
        pattern = f"terraform_data.n{index}" if index % 20 else f"**.terraform_*.n{index}*"
        return f'lifecycle "{pattern}" {{\n  prevent_destroy = false\n  ignore_changes = [triggers_replace]\n}}\n'

    return blocks(size) | {"plumb.hcl": "".join(map(format_rule, range(0, size, 10)))}


def roll(size: int) -> Files:
    """A pool that the step `change` replaces one instance at a time, with an attachment for each."""
    return {"plumb.hcl": 'lifecycle "terraform_data.server" { replacement_batch_size = 1 }\n'} | root(f"""
resource "terraform_data" "server" {{
  count            = {size}
  triggers_replace = var.edition
}}
resource "terraform_data" "attachment" {{
  count            = {size}
  triggers_replace = terraform_data.server[count.index].id
}}""")


def rename(size: int) -> Files:
    """Objects that `var.edition = "b"` gives to another block, with no `moved` block."""
    template = """
resource "terraform_data" "{name}" {{
  count = var.edition == "{edition}" ? {size} : 0
  input = "node-${{count.index}}"
}}"""
    return root("".join(template.format(name=f"node_{edition}", edition=edition, size=size) for edition in "ab"))


def rekey(size: int) -> Files:
    """Objects whose keys follow `var.edition`, and one `moved` block with `for_each` for all of them."""
    return root(f"""
locals {{ numbers = flatten([for a in range({size // 100}) : [for b in range(100) : a * 100 + b]]) }}
resource "terraform_data" "node" {{
  for_each = {{ for number in local.numbers : "${{var.edition}}${{number}}" => number }}
  input    = each.value
}}
moved {{
  for_each = var.edition == "b" ? local.numbers : []
  from     = terraform_data.node["a${{each.value}}"]
  to       = terraform_data.node["b${{each.value}}"]
}}""")


def linked(size: int, parent: Callable[[int], int]) -> Files:
    lines = ['resource "terraform_data" "n0" { input = var.edition }']
    lines += [
        f'resource "terraform_data" "n{at}" {{ input = [{at}, terraform_data.n{parent(at)}.id] }}'
        for at in range(1, size)
    ]
    return root("\n".join(lines))


class SlowServer(ThreadingHTTPServer):
    request_queue_size = 128


class SlowStore(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    things: ClassVar[dict[str, bytes]] = {}

    def do_GET(self) -> None:
        self.reply(self.things.get(self.path))

    def do_POST(self) -> None:
        thing = self.rfile.read(int(self.headers["Content-Length"]))
        self.things[f"/things/{json.loads(thing)['id']}"] = thing
        self.reply(thing)

    def do_DELETE(self) -> None:
        self.reply(self.things.pop(self.path, None))

    def reply(self, thing: bytes | None) -> None:
        time.sleep(0.1)
        self.send_response(404 if thing is None else 200)
        self.send_header("Content-Length", str(len(thing or b"")))
        self.end_headers()
        self.wfile.write(thing or b"")

    def log_message(self, *_: object) -> None:
        """A line for each request would drown the table."""


SHAPES = {
    shape.__name__: shape
    for shape in (flat, paired, modules, blocks, chain, deep, calls, lookups, sets, strings, aliases, remote)
}
RULE_SHAPES = {"rules": rules, "roll": roll, "rename": rename, "rekey": rekey}
