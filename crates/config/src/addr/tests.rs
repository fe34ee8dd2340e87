//! Addresses parse, print, sort and select as the peers' do.

use super::*;

fn instance(text: &str) -> InstanceAddr {
    text.parse().unwrap()
}

#[test]
fn addresses_print_as_they_were_written() {
    for text in [
        "a.b",
        "data.a.b[0]",
        "ephemeral.a.b",
        r#"module.m["x.y]"].module.n[2].a.b["é"]"#,
        "resource.data.b",
        "module.m[0]",
        "module.1st.a.2nd",
    ] {
        assert_eq!(text.parse::<Target>().unwrap().to_string(), text);
    }
}

#[test]
fn awkward_keys_are_escaped_and_read_back() {
    for (key, printed) in [
        ("a\"\\\n", r#"["a\"\\\n"]"#),
        ("${x} %{y} $$ $${", r#"["$${x} %%{y} $$ $$${"]"#),
        ("\u{1}\u{a0}\u{200b}q\u{301}😀'", "[\"\\u0001\\u00a0\\u200bq\u{301}😀'\"]"),
    ] {
        assert_eq!(InstanceKey::from(key).to_string(), printed);
        assert_eq!(instance(&format!("a.b{printed}")).key, key.into());
    }
}

#[test]
fn a_key_is_read_in_normal_form() {
    assert_eq!(instance("a.b[\"e\u{301}\"]").key, "\u{e9}".into());
}

#[test]
fn malformed_addresses_are_refused() {
    for text in [
        "",
        "a",
        "a.b.c",
        "a.b[x]",
        "a.b[0][1]",
        "a[0].b",
        "module",
        "module[0].a",
        "data.a",
        "a.b[\"x",
        "a..b",
        "a.b[-1]",
        "a.-b",
    ] {
        assert!(text.parse::<Target>().is_err(), "{text}");
    }
    assert!("module.m".parse::<InstanceAddr>().is_err());
    assert!("module.m[0].a.b".parse::<ConfigResource>().is_err());
}

#[test]
fn shallow_modules_data_sources_and_small_indexes_sort_first() {
    let sorted = [
        "data.z.z",
        "a.b",
        "a.b[2]",
        "a.b[10]",
        "a.b[\"1\"]",
        "module.a.a.b",
        "module.z.a.b",
        "module.a.module.a.a.b",
    ];
    assert!(sorted.map(instance).is_sorted());
}

#[test]
fn only_the_last_step_of_a_target_stands_for_every_key() {
    for (target, addr, expected) in [
        ("module.m", "module.m[1].module.n.a.b", true),
        ("module.m[0]", "module.m[1].a.b", false),
        ("module.m.module.n", "module.m[1].module.n.a.b", false),
        ("module.m.a.b", "module.m[1].a.b", false),
        ("a.b", "a.b[3]", true),
        ("a.b[2]", "a.b[3]", false),
        ("a.b", "module.m.a.b", false),
    ] {
        assert_eq!(
            target.parse::<Target>().unwrap().contains(&instance(addr)),
            expected,
            "{target} {addr}"
        );
    }
}

#[test]
fn the_public_registries_are_one_host_but_keep_their_spelling() {
    let tofu: ProviderAddr = "registry.opentofu.org/HashiCorp/aws".parse().unwrap();
    assert_eq!(tofu, ProviderAddr::implied("aws"));
    assert_eq!(tofu.to_string(), "registry.opentofu.org/hashicorp/aws");
    assert_ne!(tofu, "example.com/hashicorp/aws".parse().unwrap());
    for text in ["", "a/b/c/d", "../a/b", "a/b_c", "a/terraform-provider-b"] {
        assert!(text.parse::<ProviderAddr>().is_err(), "{text}");
    }
}

#[test]
fn provider_configurations_parse_in_old_and_new_spellings() {
    let text = r#"module.m.provider["registry.terraform.io/hashicorp/aws"].east"#;
    let (addr, key) = ProviderConfigAddr::parse_instance(&format!("{text}[\"k\"]")).unwrap();
    assert_eq!((addr.to_string().as_str(), key), (text, "k".into()));
    assert_eq!("module.m.provider.aws.east".parse(), Ok(addr));
}
