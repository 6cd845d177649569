//! Series in delimited text, as people and spreadsheets save them.

use greenwave::data::{Interval, Series};
use greenwave::files::{DecimalMark, SeriesOptions, read_series, write_wide_csv};
use ndarray::{Array2, array, s};

use crate::support::*;

#[test]
fn every_form_of_the_table_gives_the_same_series() {
    let quoted = WIDE.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect();
    let european = WIDE.replace(',', ";").replace('.', ",").replace("2024-03-01", "01.03.2024");
    let (header, body) = WIDE.split_once('\n').unwrap();
    let forms: [String; _] = [
        WIDE.into(),
        WIDE.trim_end().into(),
        WIDE.replace('\n', "\r\n"),
        WIDE.replace('\n', "\r\r\n"),
        WIDE.replace('\n', "\r"),
        WIDE.replacen('\n', "\r", 3),
        WIDE.replace('\n', ",\n"),
        WIDE.replace('\n', "\n,,,\n\n"),
        WIDE.replace(',', "\t"),
        WIDE.replace(',', " , "),
        WIDE.replace(' ', "T").replace(',', "   "),
        WIDE.replace("time", ""),
        WIDE.replace(".25", ".250000000e0"),
        WIDE.repeat(2),
        quoted,
        format!("\u{feff}Speeds, March\r\n\r\n{european}"),
        format!("Speeds, by sensor, in mph, March 1, 2024\n{WIDE}"),
        format!("sep=,\n# exported by the city\n{WIDE}"),
        format!("{header}\n,mph,mph,mph\n{body}"),
        format!("{WIDE}Total,316.5,376.5,436.5\n\nSource: the city\n"),
        rows(",time,101,205,309\n", |minute, cells| format!("{},2024-03-01 06:{minute:02},{cells}", minute / 5)),
        rows("101,205,309,time\n", |minute, cells| format!("{cells},2024-03-01 06:{minute:02}")),
        rows("time,101,205,309,weekday,Total\n", |minute, cells| format!("2024-03-01 06:{minute:02},{cells},4,180")),
        long_rows("time,sensor,speed\n", |time, id, value| format!("{time},{id},{value}")),
        long_rows("Where,When,\nsensor,time,speed\n", |time, id, value| format!("{id},{time},{value}")),
        long_rows("when,loop,speed\n", |time, id, value| format!("{time},{id},{value}")),
        long_rows("", |time, id, value| format!("{time},{id},{value}")),
        long_rows("speed,name,station,lat,time\n", |time, id, value| format!("{value},\"A,\nB\",{id},34.1,{time}")),
        long_rows("dyna_id,type,time,entity_id,traffic_speed\n", |time, id, value| {
            format!("7,state,{}:00Z,{id},{value}", time.replace(' ', "T"))
        }),
    ];
    for form in forms {
        let (series, _) = read(&form).unwrap_or_else(|error| panic!("{form}: {error}"));
        assert_sample(&series, &form);
        assert_eq!(series.channels(), 1, "{form}");
    }
    let utf16: Vec<u8> = format!("\u{feff}{WIDE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_sample(&read(utf16).unwrap().0, "UTF-16");
    assert_sample(&read(gzip(WIDE.as_bytes())).unwrap().0, "gzip");
}

#[test]
fn pems_exports_have_three_channels_and_any_number_of_lanes() {
    let text = long_rows("", |time, id, value| {
        let lanes = ",10,1,.1,60,1".repeat(id[..1].parse().unwrap());
        format!("{}:00,{id},4,101,N,ML,.5,30,100,12,.01,{value}{lanes}", time.replace("2024-03-01", "03/01/2024"))
    });
    let options = SeriesOptions { target: Some("speed".into()), channels: strings(&["flow"]), ..Default::default() };
    let (series, _) = read_as(&text, &options).unwrap();
    assert_sample(&series, "PeMS");
    assert_eq!(series.channel_names(), ["speed", "flow"]);
    assert_eq!(read(&text).unwrap().0.channel_names(), ["flow", "occupancy", "speed"]);
}

#[test]
fn options_name_the_columns() {
    let text = long_rows("logged,a,b,c,d\n", |time, id, value| format!("2025-01-01,9,{id},{time},{value}"));
    let options = SeriesOptions {
        time_column: Some("c".into()),
        sensor_column: Some("b".into()),
        value_columns: strings(&["d"]),
        ..Default::default()
    };
    assert_sample(&read_as(&text, &options).unwrap().0, "named columns");
    assert_refused(read_as(WIDE, &options), "there is no column \"c\"");
}

#[test]
fn a_first_row_of_numbers_is_ids_or_readings_by_the_evidence() {
    for header in ["", "101,205,309\n", "773869.0,767541.0,767542.0\n", "7.73869E+05,7.67541E+05,7.67542E+05\n"] {
        let (series, notes) = read(rows(header, |_, cells| cells.into())).unwrap();
        assert_eq!(series.target(), readings(), "{header}");
        assert_noted(&notes, "taken to be 5min");
    }
    assert_eq!(read(rows(",101,205,309\n", |_, cells| format!(",{cells}"))).unwrap().0.target(), readings());
    let counts = (0..9).map(|step| [90, 12, 55, 31, 240, 77, 150, 3].map(|base| (base + step).to_string()).join(","));
    assert_eq!(read(counts.collect::<Vec<_>>().join("\n")).unwrap().0.steps(), 9);

    let unclear = "12,7\n9,14\n11,8\n";
    assert_refused(read(unclear), "--header true or --header false");
    let (series, _) = read_as(unclear, &SeriesOptions { header: Some(true), ..Default::default() }).unwrap();
    assert_eq!((series.ids(), series.steps()), (&strings(&["12", "7"])[..], 2));
}

#[test]
fn ids_are_text() {
    assert_eq!(read(WIDE.replace("101,205,309", "007,7,=1+1")).unwrap().0.ids(), ["007", "7", "=1+1"]);
    assert_refused(read(WIDE.replace("309", "205")), "\"205\" appears twice");
}

#[test]
fn without_times_blank_rows_are_steps_except_at_the_end() {
    let (series, notes) = read("a,b\n1,2\n,\n3,4\n,\n,\n").unwrap();
    assert_eq!(series.target().mapv(|value| value.max(0.0)), array![[1.0, 2.0], [0.0, 0.0], [3.0, 4.0]]);
    assert_noted(&notes, "missing step");
}

#[test]
fn missing_cells_are_nan_and_other_words_are_refused_by_line() {
    let options = SeriesOptions { missing: strings(&["off", "-99"]), ..Default::default() };
    for word in ["", "NA", "n/a", "NaN", "null", "#N/A", "off", "-99.0"] {
        let (series, _) = read_as(WIDE.replace("62.25", word), &options).unwrap();
        assert!(series.target().indexed_iter().all(|(at, value)| value.is_nan() == (at == (2, 1))), "{word}");
    }
    for word in ["off", "#DIV/0!", "inf", "1e39", "1.2.3"] {
        assert_refused(read(WIDE.replace("62.25", word)), &format!("line 4, column 205: {word:?}"));
    }
}

#[test]
fn an_ambiguous_decimal_mark_must_be_stated() {
    let text = "a;b\n1,234;2,500\n3,000;4,125\n";
    assert_refused(read(text), "--decimal point or --decimal comma");
    for (mark, first) in [(DecimalMark::Point, 1234.0), (DecimalMark::Comma, 1.234)] {
        let (series, _) = read_as(text, &SeriesOptions { decimal: Some(mark), ..Default::default() }).unwrap();
        assert_eq!(series.target()[(0, 0)], first);
    }
    assert_eq!(read("a;b\n1.234;2,5\n").unwrap().0.target(), array![[1234.0, 2.5]]);
}

#[test]
fn a_last_row_cut_short_is_skipped_with_a_note() {
    let text = WIDE.to_string() + &WIDE.replace(" 06:", " 07:")[17..];
    let (whole, _) = read(&text).unwrap();
    let last_row = text.trim_end().rfind('\n').unwrap() + 1;
    let last_cell = text.rfind(',').unwrap() + 1;
    for length in (last_row + 1..last_cell).chain([last_cell + 1]) {
        let (series, notes) = read(&text[..length]).unwrap();
        assert_eq!(series.time(series.steps() - 1), whole.time(whole.steps() - 2), "{}", &text[last_row..length]);
        assert_noted(&notes, "Line 13, the last, is cut short");
    }
    assert_refused(read(WIDE.replace(",72.25", "")), "line 4 has 3 cells, not 4");
}

#[test]
fn tables_that_cannot_be_used_say_why() {
    assert_refused(read(""), "empty");
    assert_refused(read("time,a,b\n"), "no rows of readings");
    assert_refused(read("sensor,2024-03-01,2024-03-02,2024-03-03\na,1,2,3\n"), "transpose");
    assert_refused(read(b"time,Stra\xdfe\n2024-03-01,1\n"), "CSV UTF-8");
    assert_refused(read(WIDE.replace("time,", "time,99,")), "line 1 has 5 cells");
    assert_refused(read(b"BZh91AY&SY"), "unpack it");
    assert_refused(read(WIDE.replace("72.25", "72,25")), "line 4 has 5 cells");
}

#[test]
fn a_table_of_many_chunks_keeps_its_values_and_line_numbers() {
    let values = Array2::from_shape_fn((9000, 100), |(step, sensor)| (step * 31 + sensor * 17) as f32 / 8.0 % 999.0);
    let series = Series::from_table(values).unwrap().starting("2024-01-01".parse().unwrap(), Interval::FIVE_MINUTES);
    let (series, mut text) = (series.unwrap(), Vec::new());
    write_wide_csv(&series, &mut text).unwrap();
    let text = String::from_utf8(text).unwrap();
    assert!(text.len() > 5 << 20);
    assert_eq!(read(&text).unwrap().0.target(), series.target());

    let mut lines: Vec<&str> = text.lines().collect();
    lines[100..103].fill("");
    let (gapped, _) = read(lines.join("\r\n")).unwrap();
    assert!(gapped.target().slice(s![99..102, ..]).iter().all(|value| value.is_nan()));
    assert_eq!(gapped.target().slice(s![102.., ..]), series.target().slice(s![102.., ..]));
    let wrong = lines[8500].replacen(',', ",x", 1);
    lines[8500] = &wrong;
    assert_refused(read(lines.join("\n")), "line 8501, column 0");
}

#[test]
fn files_and_folders_join_by_time_and_id() {
    let (folder, mut notes) = (Folder::new(), Vec::new());
    let long = long_rows("", |time, id, value| format!("{time},{id},{value}"));
    let late: Vec<&str> = ["time,sensor,speed"].into_iter().chain(long.lines().rev().take(12)).collect();
    let paths = [
        folder.write("a.csv.gz", gzip(late.join("\n").as_bytes())),
        folder.write("b.csv", WIDE.lines().take(4).collect::<Vec<_>>().join("\n")),
    ];
    folder.write("edges.csv", "from,to,weight\n101,205,0.5\n");
    assert_sample(&read_series(&paths, &SeriesOptions::default(), &mut notes).unwrap(), "two files");
    assert_noted(&notes, "count once");
    assert_sample(&read_series(&[folder.path()], &SeriesOptions::default(), &mut notes).unwrap(), "a folder");
    assert_noted(&notes, "skipped: edges.csv");
}

#[test]
fn files_without_times_join_in_the_order_of_their_numbers() {
    let folder = Folder::new();
    for part in [10, 9] {
        folder.write(&format!("part{part}.csv"), format!("a,b\n{part},1\n"));
    }
    let join = || read_series(&[folder.path()], &SeriesOptions::default(), &mut Vec::new());
    assert_eq!(join().unwrap().target(), array![[9.0, 1.0], [10.0, 1.0]]);
    folder.write("other.csv", "a,b\n1,1\n");
    assert_refused(join(), "name the series' files in order");
}
