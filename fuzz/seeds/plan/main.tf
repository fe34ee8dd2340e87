# Planned once before and once after an apply, this makes the seeds of the `plan` target.
variable "round" { type = number }

resource "terraform_data" "a" {
  for_each         = toset(["x", "y${var.round}"])
  input            = { list = [1.5, true, null], text = jsonencode({ a = var.round }), secret = sensitive("s") }
  triggers_replace = each.key == "x" ? var.round : 0
  lifecycle { create_before_destroy = true }
}

resource "terraform_data" "b" {
  count = length(terraform_data.a["x"].id) > 0 ? 1 : 0
}

check "c" {
  assert {
    condition     = var.round == 1
    error_message = "No."
  }
}

output "id" { value = "id-${terraform_data.a["x"].id}" }
