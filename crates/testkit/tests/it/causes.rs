//! After one random edit of a generated configuration, every change traces back to that edit, and
//! any other cause is marked as uncertain.

use std::collections::BTreeSet;

use fastrand::Rng;
use plumb_engine::{Action, Cause, CauseKind, Plan};
use plumb_testkit::{EngineFixture, Planned};
use plumb_value::Step;

use crate::{block, thing};

const TRIES: u64 = 1000;
/// Plans leave the state alone, so one applied configuration serves for several tries.
const TRIES_PER_CONFIGURATION: u64 = 10;
const VARIABLES: [&str; 3] = ["a", "b", "c"];
const FILES: [&str; 2] = ["one.txt", "two.txt"];
/// Every generated expression holds this once, on a line of its own, for an edit to change.
const SALT: &str = "salt";

type Root = (CauseKind, String);

/// Expressions that give a string, and the text that declares them.
struct Generator {
    rng: Rng,
    atoms: Vec<String>,
    text: String,
}

impl Generator {
    fn configuration(seed: u64) -> String {
        let variables = VARIABLES.map(|name| format!("var.{name}"));
        let files = FILES.map(|name| format!("file(\"{name}\")"));
        let text = VARIABLES
            .map(|name| format!("variable \"{name}\" {{ default = \"{name}\" }}\n"))
            .concat();
        let mut generator =
            Self { rng: Rng::with_seed(seed), atoms: [&variables[..], &files].concat(), text };
        (0..8).for_each(|n| generator.declare(n));
        generator.text + MODULE
    }

    fn declare(&mut self, n: usize) {
        let (first, second) = (self.expression(), self.expression());
        let thing = |more: String| {
            format!(
                "resource \"fake_thing\" \"r{n}\" {{\nname = \"r{n}\"\nvalue = {first}\n{more}\n}}\n"
            )
        };
        let (text, atom) = match self.rng.u8(..7) {
            0 | 1 => (format!("locals {{\nl{n} = {first}\n}}\n"), format!("local.l{n}")),
            2 => (
                format!("data \"fake_lookup\" \"d{n}\" {{\ninput = {first}\n}}\n"),
                format!("data.fake_lookup.d{n}.result"),
            ),
            3 => (
                format!("module \"m{n}\" {{\nsource = \"./m\"\ninput = {first}\n}}\n"),
                format!("module.m{n}.out"),
            ),
            4 => (thing(format!("key = {second}")), format!("fake_thing.r{n}.id")),
            5 => (thing(format!("tags = {{ t = {second} }}")), format!("fake_thing.r{n}.out")),
            _ => (thing("count = 2".into()), format!("element(fake_thing.r{n}[*].out, 1)")),
        };
        self.text += &text;
        self.atoms.push(atom);
    }

    fn expression(&mut self) -> String {
        // Later atoms are likelier, which makes longer chains.
        let [a, b] = [(); 2].map(|()| {
            &self.atoms[self.rng.usize(..self.atoms.len()).max(self.rng.usize(..self.atoms.len()))]
        });
        match self.rng.u8(..6) {
            0 => format!("\"{SALT}\""),
            1 => format!("\"${{{a}}}-{SALT}\""),
            2 => format!("md5(format(\"%s %s {SALT}\", {a}, {b}))"),
            3 => format!("join(\"{SALT}\", [for it in [{a}, {b}] : upper(it)])"),
            4 => format!("{a} != \"\" ? \"{SALT}${{{b}}}\" : \"\""),
            _ => format!("lookup({{ x = \"${{{a}}}{SALT}\", y = {b} }}, \"x\", \"\")"),
        }
    }
}

const MODULE: &str = r#"-- m/main.tf --
variable "input" {}
resource "fake_thing" "inner" {
  value = "${var.input}-salt"
}
output "out" {
  value = "${fake_thing.inner.out}-salt"
}
"#;

/// Changes one expression, and gives its place.
fn edit_expression(config: &str, rng: &mut Rng) -> (String, String) {
    let at = rng.choice(Vec::from_iter(config.match_indices(SALT))).unwrap().0;
    let before = &config[..at];
    let (file, before) = before
        .split_once("-- m/main.tf --\n")
        .map_or(("main.tf", before), |it| ("m/main.tf", it.1));
    (format!("{}new{}", &config[..at], &config[at..]), format!("{file}:{}", before.lines().count()))
}

/// Returns the root causes of `addr`, through the causes that pass `filter`. Drift is named by the
/// address that drifted.
fn find_root_causes(
    plan: &Plan,
    addr: &str,
    filter: fn(&Cause) -> bool,
    visited: &mut BTreeSet<String>,
) -> BTreeSet<Root> {
    if !visited.insert(addr.into()) {
        return BTreeSet::new();
    }
    let changes = plan.changes.iter().map(|it| (&it.addr, &it.causes));
    let all = changes.chain(plan.explained.iter().map(|(addr, causes)| (addr, causes)));
    let causes =
        Vec::from_iter(all.filter(|(it, _)| it.to_string() == addr).flat_map(|(_, causes)| causes));
    if causes.is_empty() {
        return [(CauseKind::Upstream, format!("{addr}, which has no cause"))].into();
    }
    let ends = causes.into_iter().filter(|cause| filter(cause)).flat_map(|cause| {
        match (cause.kind, cause.source.as_deref()) {
            (CauseKind::Upstream, Some(source)) => find_root_causes(plan, source, filter, visited),
            (kind, source) => [(kind, source.unwrap_or(addr).to_owned())].into(),
        }
    });
    ends.collect()
}

/// Makes one edit, plans, and undoes the edit.
fn plan_one_edit(fixture: &mut EngineFixture, config: &str, rng: &mut Rng) -> (Root, Plan) {
    let mut config = config.to_owned();
    let objects = fixture.fake.cloud().objects.clone();
    let things =
        Vec::from_iter(fixture.addresses().into_iter().filter(|it| it.contains("fake_thing")));
    let edit = match (rng.u8(..4), rng.choice(things)) {
        (0, _) => {
            let name = rng.choice(VARIABLES).unwrap();
            fixture.options.variables.insert(name.into(), "edited".into());
            (CauseKind::Variable, format!("var.{name}"))
        }
        (1, _) => {
            let name = rng.choice(FILES).unwrap();
            fs_err::write(fixture.base_dir.join(name), "edited").unwrap();
            (CauseKind::File, name.into())
        }
        (2, Some(addr)) => {
            let (id, mut cloud) = (fixture.object(&addr).id().unwrap(), fixture.fake.cloud());
            let object = cloud.objects.remove(&id).unwrap();
            if rng.bool() {
                cloud.objects.insert(
                    id,
                    object.update_at(&[Step::Attr("value".into())], &|_| "drifted".into()),
                );
            }
            (CauseKind::Drift, addr)
        }
        _ => {
            let place;
            (config, place) = edit_expression(&config, rng);
            (CauseKind::Configuration, place)
        }
    };
    let plan = fixture.plan(&config).ok().plan;
    fixture.options.is_speculative = true;
    let speculative = fixture.plan(&config).ok().plan;
    fixture.options.is_speculative = false;
    let list_causes = |plan: &Plan| Vec::from_iter(plan.changes.iter().map(|it| it.causes.clone()));
    assert_eq!(
        list_causes(&speculative),
        list_causes(&plan),
        "a speculative plan has other causes"
    );
    fixture.fake.cloud().objects = objects;
    fixture.options.variables.clear();
    write_files(fixture);
    (edit, plan)
}

fn write_files(fixture: &EngineFixture) {
    FILES.iter().for_each(|name| fs_err::write(fixture.base_dir.join(name), name).unwrap());
}

#[test]
fn every_change_traces_back_to_the_one_edit() {
    let folder = tempfile::tempdir().unwrap();
    let (mut kinds, mut wrong) = (BTreeSet::new(), Vec::new());
    let (mut change_count, mut certain_count) = (0, 0);
    for seed in 0..TRIES / TRIES_PER_CONFIGURATION {
        let (config, mut rng, mut fixture) =
            (Generator::configuration(seed), Rng::with_seed(!seed), EngineFixture::default());
        fixture.base_dir = folder.path().into();
        write_files(&fixture);
        fixture.apply(&config).ok();
        for _ in 0..TRIES_PER_CONFIGURATION {
            let (edit, plan) = plan_one_edit(&mut fixture, &config, &mut rng);
            for change in plan.changes.iter().filter(|it| it.action != Action::NoOp) {
                kinds.insert(edit.0);
                let addr = change.addr.to_string();
                let find = |filter| find_root_causes(&plan, &addr, filter, &mut BTreeSet::new());
                let (found, certain) = (find(|_| true), find(|cause| !cause.is_uncertain));
                change_count += 1;
                certain_count += usize::from(certain.contains(&edit));
                if !found.contains(&edit) || certain.iter().any(|root| *root != edit) {
                    wrong.push((
                        format!(
                            "seed {seed}: after {edit:?}, {} traces to {certain:?} or {found:?}",
                            change.addr
                        ),
                        config.clone(),
                    ));
                    break;
                }
            }
        }
    }
    if let Some((_, config)) = wrong.first() {
        let lines: String =
            config.lines().zip(1..).map(|(line, n)| format!("{n} {line}\n")).collect();
        panic!(
            "{} tries went wrong:\n{}\nThe first is of:\n{lines}",
            wrong.len(),
            Vec::from_iter(wrong.iter().map(|it| &*it.0)).join("\n")
        );
    }
    println!("{certain_count} of {change_count} changes have a certain cause");
    assert!(certain_count * 4 > change_count * 3);
    assert_eq!(kinds.len(), 4, "some kind of edit never changed anything");
}

fn causes(planned: &Planned, addr: &str) -> Vec<String> {
    let causes = planned.change(addr).causes.iter();
    causes.map(|it| format!("{:?} {}", it.kind, it.source.as_deref().unwrap_or("-"))).collect()
}

#[test]
fn an_edit_of_one_key_of_a_map_is_not_blamed_for_the_others() {
    let config = |entries: &str| {
        format!(
            "locals {{\nm = {{\nb = {{ c = var.v }}\n{entries}\n}}\n}}\nvariable \"v\" {{ default = 1 }}\n"
        ) + &thing("a", "value = lookup(local.m, \"a\", \"none\")")
            + &thing("b", "value = local.m.b.c")
            + &thing("all", "value = jsonencode(local.m)")
    };
    let mut fixture = EngineFixture::with(&config("a = 1"));
    fixture.options.variables.insert("v".into(), "2".into());
    let edited = fixture.plan(&config("a = 2")).ok();
    assert_eq!(causes(&edited, "fake_thing.a"), ["Configuration main.tf:4"]);
    assert_eq!(causes(&edited, "fake_thing.b"), ["Variable var.v"]);
    assert_eq!(causes(&edited, "fake_thing.all"), ["Variable var.v", "Configuration main.tf:4"]);
    let added = fixture.plan(&config("a = 1\nd = 1")).ok();
    assert_eq!(causes(&added, "fake_thing.b"), ["Variable var.v"]);
    assert_eq!(causes(&added, "fake_thing.all"), ["Variable var.v", "Configuration main.tf:5"]);
    let removed = fixture.plan(&config("")).ok();
    assert_eq!(causes(&removed, "fake_thing.a"), ["Configuration main.tf:2"]);
}

#[test]
fn null_that_is_read_back_as_empty_is_not_drift() {
    let fixture = EngineFixture::with(&thing("a", ""));
    for object in fixture.fake.cloud().objects.values_mut() {
        *object = object.update_at(&[Step::Attr("value".into())], &|_| "".into());
    }
    assert_eq!(
        causes(&fixture.plan(&thing("a", "value = 1")), "fake_thing.a"),
        ["Configuration main.tf:3"]
    );
    let planned = fixture.plan(&thing("a", ""));
    assert_eq!(planned.change("fake_thing.a").causes[0].kind, CauseKind::Provider);
}

#[test]
fn the_size_of_a_collection_is_not_put_down_to_the_provider() {
    let config = |entries: &str| {
        format!("variable \"n\" {{ default = 1 }}\nlocals {{ m = {{ {entries} }} }}\n")
            + &thing("pool", "count = var.n")
            + &block("module \"m\"", "source = \"./m\"; count = var.n")
            + &thing("things", "value = length(fake_thing.pool)")
            + &thing("modules", "value = length(module.m)")
            + &thing("keys", "value = length(local.m)")
            + "-- m/main.tf --\n"
    };
    let mut fixture = EngineFixture::with(&config("a = 1"));
    fixture.options.variables.insert("n".into(), "2".into());
    let planned = fixture.plan(&config("a = 1, b = 1")).ok();
    assert_eq!(causes(&planned, "fake_thing.things"), ["Upstream fake_thing.pool[1]"]);
    assert_eq!(causes(&planned, "fake_thing.modules"), ["Variable var.n"]);
    assert_eq!(causes(&planned, "fake_thing.keys"), ["Configuration main.tf:2"]);
}

#[test]
fn what_comes_or_goes_with_a_module_call_points_at_the_call() {
    let config = |gap: &str, name: &str| {
        format!("{gap}module \"{name}\" {{ source = \"./m\" }}\n-- m/main.tf --\n")
            + &thing("a", "")
    };
    let planned = EngineFixture::with(&config("", "old")).plan(&config("\n", "new")).ok();
    assert_eq!(causes(&planned, "module.old.fake_thing.a"), ["Configuration main.tf:1"]);
    assert_eq!(causes(&planned, "module.new.fake_thing.a"), ["Configuration main.tf:2"]);
}

#[test]
fn an_edit_inside_a_multiline_expression_cites_its_line() {
    let config = r#"locals {
        list = [
          "first",
          "second",
        ]
      }
      resource "fake_thing" "a" {
        tags = merge({ base = "plain" }, {
          team = "web"
          tier = "gold"
        })
        value = join(",", local.list)
      }"#;
    let fixture = EngineFixture::with(config);
    for (old, new, lines) in [
        ("second", "other", &[4][..]),
        ("plain", "other", &[8]),
        ("gold", "other", &[10]),
        ("\"web\"", "\"web\"\nowner = \"ada\"", &[10]),
        ("tier = \"gold\"", "", &[8]),
        ("\"web\"\n          tier = \"gold\"", "\"db\"\ntier = \"tin\"", &[10, 9]),
    ] {
        let planned = fixture.plan(&config.replace(old, new)).ok();
        let expected =
            Vec::from_iter(lines.iter().map(|line| format!("Configuration main.tf:{line}")));
        assert_eq!(causes(&planned, "fake_thing.a"), expected, "{old} -> {new}");
    }
}

#[test]
fn an_edited_element_is_no_cause_of_a_count_that_a_variable_changes() {
    let config = |second: &str| {
        format!(
            "variable \"single\" {{ default = true }}\nlocals {{ zones = [\"north\", \"{second}\"] }}\n"
        ) + &thing("zones", "value = join(\",\", local.zones)")
            + &thing("gateway", "count = var.single ? 1 : length(local.zones)")
            + &thing("route", "count = var.single ? 1 : length(distinct(local.zones))")
    };
    let mut fixture = EngineFixture::with(&config("south"));
    fixture.options.variables.insert("single".into(), false.into());
    let planned = fixture.plan(&config("west")).ok();
    assert_eq!(causes(&planned, "fake_thing.gateway[1]"), ["Variable var.single"]);
    // The edit can change the result of `distinct`, and the variable has no digest.
    assert_eq!(
        causes(&planned, "fake_thing.route[1]"),
        ["Configuration main.tf:2", "Variable var.single"]
    );
    assert!(planned.change("fake_thing.route[1]").causes[1].is_uncertain);
}
