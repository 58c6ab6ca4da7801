//! Setting values by name: types, ranges, cameras, and what a refusal says.

use super::*;

fn text(text: &str) -> Value {
    Value::Text(text.into())
}

fn with(changes: &[(&str, Value)]) -> Result<Settings> {
    let mut settings = Settings::default();
    changes.iter().try_for_each(|(name, value)| settings.set(name, value))?;
    settings.validate().map(|()| settings)
}

fn refusal(name: &str, value: Value) -> String {
    let mut settings = Settings::default();
    let error = settings.set(name, &value).unwrap_err();
    assert!(matches!(error, Error::Usage(_)), "{error:?}");
    assert_eq!(settings, Settings::default(), "a refusal changed {name}");
    error.to_string()
}

#[test]
fn every_default_is_in_range_and_can_be_set_again() {
    let defaults: Vec<_> = DEFINITIONS.iter().map(|row| (row.name, (row.get)(&Settings::default()))).collect();
    assert_eq!(with(&defaults).unwrap(), Settings::default());
}

#[test]
fn every_number_takes_the_ends_of_its_range_and_nothing_beyond() {
    for row in DEFINITIONS.iter().filter(|row| matches!(row.kind, Kind::Int | Kind::Float)) {
        let (low, high) = row.range.unwrap_or_else(|| panic!("{} has no range", row.name));
        let number = |number: f64| match row.kind {
            Kind::Int => Value::Int(number as i64),
            _ => Value::Float(number),
        };
        for end in [low, high].map(number) {
            assert_eq!(with(&[(row.name, end.clone())]).unwrap().get(row.name).unwrap(), end);
        }
        for beyond in [number(low - 1.0), number(high + 1.0), Value::Float(f64::NAN), text("1")] {
            assert!(refusal(row.name, beyond).starts_with(row.name));
        }
    }
}

#[test]
fn an_engine_has_a_place_for_each_tile_of_each_frame() {
    let batch = |changes: &[(&str, Value)]| {
        let mut settings = Settings::default();
        changes.iter().for_each(|(name, value)| settings.set(name, value).unwrap());
        settings.engine_batch()
    };
    let (cameras, own) = (("cameras", text("a,b,c")), ("b.tiles", text("3x2")));
    assert_eq!([batch(&[("tiles", text("1,1"))]), batch(&[("tiles", text("2,2"))])], [1, 5]);
    assert_eq!(batch(&[cameras.clone(), own.clone()]), 9);
    assert_eq!(batch(&[cameras.clone(), own, ("max_batch", Value::Int(2))]), 14);
    assert_eq!(batch(&[cameras, ("tiles", text("6,4"))]), 64);
}

#[test]
fn each_setting_is_the_hint_for_its_own_misspellings() {
    for Definition { name, .. } in DEFINITIONS {
        let middle = name.len() / 2;
        let shortened = format!("{}{}", &name[..middle], &name[middle + 1..]);
        let doubled = format!("{}{}", &name[..=middle], &name[middle..]);
        for wrong in [shortened, doubled, name.to_uppercase(), format!("{}x", name.replace('_', "-"))] {
            let error = refusal(&wrong, Value::Int(1));
            assert!(error.ends_with(&format!("did you mean `{name}`?")), "{error}");
        }
    }
}

#[test]
fn wrong_values_are_refused_with_what_was_expected() {
    for (name, value, cause) in [
        ("tracking", Value::Int(1), "expected true or false, found the number `1`"),
        ("max_detections", Value::Float(2.5), "expected a whole number"),
        ("model", Value::Bool(true), "expected a path"),
        ("precision", text("fp8"), "is not one of"),
        ("backends", text("tensort,cpu"), "did you mean `tensorrt`?"),
        ("input_size", text("1,2,3"), "expected a width and a height"),
        ("input_size", text("640x9000"), "9000 is outside the range"),
        ("front.model", text("a.onnx"), "all cameras share `model`"),
        ("front.image_topik", text("a"), "did you mean `image_topic`?"),
    ] {
        let error = refusal(name, value);
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn values_are_taken_in_each_usual_form() {
    let list = |items: &[&str]| Value::List(items.iter().map(|item| text(item)).collect());
    assert_eq!(with(&[("score_threshold", Value::Int(1))]).unwrap().score_threshold, 1.0);
    assert_eq!(with(&[("precision", text("FP32"))]).unwrap().precision, Precision::Fp32);
    for (value, classes) in [
        (text("person, traffic light"), &["person", "traffic light"][..]),
        (list(&["person", "car"]), &["person", "car"]),
        (Value::Int(2), &["2"]),
        (list(&[""]), &[]),
    ] {
        assert_eq!(with(&[("classes", value)]).unwrap().classes, classes);
    }
    for (value, size) in [
        (text("640x384"), Some([640, 384])),
        (Value::List(vec![Value::Int(640), Value::Int(384)]), Some([640, 384])),
        (Value::Int(416), Some([416, 416])),
        (list(&[]), None),
    ] {
        assert_eq!(with(&[("input_size", value)]).unwrap().input_size, size);
    }
}

#[test]
fn a_choice_is_parsed_with_outer_spaces_and_is_padded_when_shown() {
    assert_eq!(" Best_Effort ".parse::<Reliability>().unwrap(), Reliability::BestEffort);
    assert_eq!(format!("{:>5}|{:5}|", Backend::Cpu, Precision::Fp16), "  cpu|fp16 |");
}

#[test]
fn a_cameras_own_value_wins_whatever_the_order() {
    let changes = [("rear.image_topic", text("own")), ("image_topic", text("shared")), ("cameras", text("front,rear"))];
    let settings = with(&changes).unwrap();
    assert_eq!(["front", "rear"].map(|name| settings.for_camera(name).unwrap().image_topic), ["shared", "own"]);
    assert_eq!(settings.get("front.image_topic").unwrap(), text("shared"));
    assert_eq!(settings.batch_limit(), 2);
}

#[test]
fn values_that_contradict_each_other_are_refused() {
    for (changes, cause) in [
        (&[("backends", text(""))][..], "at least one"),
        (&[("input_size", text("640x0"))], "may be 0"),
        (&[("cameras", text("a,b,a"))], "`a` is named twice"),
        (&[("cameras", text("front")), ("frnt.transport", text("raw"))], "did you mean `front`?"),
    ] {
        let error = with(changes).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
