//! Each expected user is also the result of Hadoop 3.4's `KerberosName.getShortName`.

use crate::hadoop::AuthToLocal;

#[test]
fn principals_map_as_in_hadoop() {
    for (rules, principal, expected) in [
        ("DEFAULT", "alice@A.COM", Some("alice")),
        ("DEFAULT", "hive/edge@A.COM", Some("hive")),
        ("DEFAULT", "alice", Some("alice")),
        ("DEFAULT", "alice@B.COM", None),
        ("DEFAULT", "alice@a.com", None),
        ("DEFAULT", "hive/edge", None),
        ("DEFAULT", "a/b/c@A.COM", None),
        ("DEFAULT", "alice@B.COM@A.COM", None),
        ("DEFAULT/L", "Alice@A.COM", Some("Alice")),
        ("", "alice@A.COM", None),
        ("RULE:[1:$1]/L", "Alice@B.COM", Some("alice")),
        ("RULE:[1:$1]", "hive/edge@B.COM", None),
        ("RULE:[2:$2_$1]", "hive/edge@B.COM", Some("edge_hive")),
        ("RULE:[1:$1@$0] DEFAULT", "alice@A.COM", None),
        ("RULE:[1:$1@$0](.*@B.COM)s/@.*//", "bob@B.COM", Some("bob")),
        ("RULE:[1:$1@$0](.*@B.COM)s/@.*//", "bob@B.COM.X", None),
        ("RULE:[1:$1](a|b)s/.*/hdfs/", "ab@B.COM", None),
        (
            "RULE:[1:$1](rm)s/.*/yarn/ DEFAULT",
            "rm@A.COM",
            Some("yarn"),
        ),
        ("RULE:[1:$1](rm)s/.*/yarn/\nDEFAULT", "nm@A.COM", Some("nm")),
        ("RULE:[1:$1]s/a/o/", "banana@B.COM", Some("bonana")),
        ("RULE:[1:$1]s/a/O/g", "banana@B.COM", Some("bOnOnO")),
        ("RULE:[1:$1]s/a/O/g/L", "Banana@B.COM", Some("bonono")),
        ("RULE:[1:$1]s/(.)(.*)/$2_$1/", "bob@B.COM", Some("ob_b")),
        (r"RULE:[1:$1]s/$/\$/", "host@B.COM", Some("host$")),
    ] {
        let mapping = AuthToLocal::parse(rules, "A.COM").unwrap();
        let user = mapping.map_principal(principal).ok();
        assert_eq!(user.as_deref(), expected, "{rules} {principal}");
    }
}

#[test]
fn principal_with_an_escaped_separator_is_rejected() {
    let mapping = AuthToLocal::parse("RULE:[2:$2]", "A.COM").unwrap();
    let error = mapping.map_principal(r"bob\/hdfs@A.COM").unwrap_err();
    assert!(error.contains("is malformed"), "{error}");
}

#[test]
fn invalid_rule_is_rejected_with_its_text() {
    for (rules, expected) in [
        ("DEFAULT default", "at \"default\""),
        ("RULE:[:$1]", "expected DEFAULT or RULE"),
        ("RULE:[1:$2]", "only to $0 to $1"),
        ("RULE:[1:$1]s/a/$1/", "only to $0 to $0"),
        ("RULE:[1:$1]([a)", "unclosed character class"),
    ] {
        let error = AuthToLocal::parse(rules, "A.COM").err().expect(rules);
        assert!(error.contains(expected), "{error}");
    }
}
