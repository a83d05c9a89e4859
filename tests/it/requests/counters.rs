use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

fn counted_by(tokenizer: &str) -> Project {
    Project::new(&format!(
        r#"input x string trust=operator
           prompt p {{ budget tokens=99999 tokenizer="{tokenizer}"; user text="{{{{ x }}}}" }}"#
    ))
}

#[test]
fn the_host_counts_sizes_and_budgets() {
    let project = Project::new(
        r#"prompt p { budget tokens=9 tokenizer=host; user text="one two three four" max-tokens=2 }"#,
    );
    let engine = project.builder().token_counter(|text| text.split(' ').count()).load().unwrap();
    let assembly = engine.assemble_blocking("p", ()).unwrap();
    assert_eq!(texts(&assembly), ["one two…"]);
    assert_eq!(
        (json!(assembly.budget)["counter"].as_str(), assembly.budget.unwrap().used),
        (Some("host"), 2)
    );
    assert_fails(project.assemble(json!({})), ErrorKind::Setup, "the host gave no counter");
}

#[test]
fn each_text_is_counted_once_and_old_messages_never() {
    let project = Project::new(
        r#"input h messages trust=user
           prompt p { budget tokens=10 tokenizer=host; system text="s"; history h priority=1 }"#,
    );
    let calls = Arc::new(AtomicUsize::new(0));
    let seen = calls.clone();
    let count = move |_: &str| {
        seen.fetch_add(1, Ordering::SeqCst);
        1
    };
    let engine = project.builder().token_counter(count).load().unwrap();
    let assembly = engine.assemble_blocking("p", json!({"h": vec![user("q"); 500]})).unwrap();
    assert_eq!((assembly.messages.len(), calls.load(Ordering::SeqCst)), (10, 11));
}

#[test]
fn an_estimate_is_labelled() {
    let report = counted_by("estimate").assemble(json!({"x": "hello"})).unwrap().budget.unwrap();
    assert_eq!((report.estimated, report.counter.as_deref()), (true, Some("estimate")));
    let over = Project::new(r#"prompt p { budget tokens=1; user text="hello" }"#).assemble(json!({}));
    assert_fails(over, ErrorKind::Budget, "takes an estimated 10 tokens");
}

#[cfg(feature = "openai-tokens")]
#[test]
fn a_model_name_picks_its_encoding() {
    let report = |model: &str| {
        let kdl = format!(
            r#"model m {model}; prompt p model=m {{ budget tokens=99; user text="お誕生日おめでとう" }}"#
        );
        let report = assemble(&kdl, json!({})).budget.unwrap();
        (report.counter.unwrap(), (!report.estimated).then_some(report.used))
    };
    for (ids, counter, used) in [
        ("gpt-4o-mini gpt-4.1 gpt-5.6-sol o3 o4-mini-high ft:gpt-4o:org::1", "o200k_base", Some(8)),
        ("gpt-4 gpt-4-turbo gpt-35-turbo ft:gpt-3.5-turbo:org::1", "cl100k_base", Some(9)),
        ("gpt-4all o1x gpt-6 llama", "estimate", None),
    ] {
        for id in ids.split(' ') {
            assert_eq!(report(&format!("api=openai-chat id=\"{id}\"")), (counter.to_owned(), used), "{id}");
        }
    }
    assert_eq!(report("api=gemini id=x tokenizer=cl100k_base").1, Some(9));
}

#[cfg(feature = "openai-tokens")]
#[test]
fn the_estimate_errs_high_but_not_far_on_prose() {
    use base64::prelude::{BASE64_STANDARD, Engine as _};

    let mut random = fastrand::Rng::with_seed(3);
    let bytes: Vec<_> = (0..1_500).map(|_| random.u8(..)).collect();
    let mut drawn = |from: &str| -> String {
        let chars: Vec<_> = from.chars().collect();
        (0..1_500).map(|_| chars[random.usize(..chars.len())]).collect()
    };
    let licence = include_str!("../../../LICENSE-APACHE").split_whitespace().collect::<Vec<_>>().join(" ");
    let story = "When the rain stopped, she walked down to the harbour and asked whether any boat would sail that night. ";
    let nested = json!({"a": {"b": {"c": {"d": vec![json!({"name": "Oslo"}); 50]}}}});
    let samples = [
        ("formal prose", licence, 1.6),
        ("plain prose", story.repeat(20), 1.6),
        ("code", include_str!("../support.rs").to_owned(), 2.0),
        ("JSON", include_str!("fixture/data.json").repeat(2), 2.0),
        ("base64", BASE64_STANDARD.encode(bytes), 2.0),
        ("letters", drawn("abcdefghijklmnopqrstuvwxyz   "), 2.0),
        ("digits", drawn("0123456789 ,."), 3.0),
        (
            "Finnish",
            "Sateen lakattua hän käveli satamaan ja kysyi, lähtisikö yksikään vene. ".repeat(20),
            2.0,
        ),
        ("hex", drawn("0123456789abcdef"), 2.0),
        ("signs", drawn("!#$%&()*+,-./:;<=>?@[]^_{|}~"), 2.0),
        ("indented JSON", format!("{nested:#}"), 2.0),
        ("emoji", drawn("🙂🚀🧪🫠☂✈❤\u{fe0f}\u{200d}🇳🇴 "), 3.0),
    ];
    let engines =
        ["estimate", "o200k_base", "cl100k_base"].map(|name| counted_by(name).builder().load().unwrap());
    for (name, text, most) in samples {
        let [estimate, o200k, cl100k] = engines
            .each_ref()
            .map(|engine| engine.assemble_blocking("p", json!({"x": text})).unwrap().budget.unwrap().used);
        let ratio = estimate as f64 / o200k.max(cl100k) as f64;
        assert!((1.05..most).contains(&ratio), "{name}: {estimate} against {o200k} and {cl100k}");
    }
}

/// Ordinary sentences, written by a model. `o200k_base` spells the last two in bytes.
#[cfg(feature = "openai-tokens")]
#[rustfmt::skip]
const PASSAGES: &[(&str, &str)] = &[
    ("Vietnamese", "Khi mưa tạnh, cô ấy đi bộ xuống bến cảng và hỏi xem tối nay có chiếc thuyền nào ra khơi không."),
    ("Polish", "Kiedy przestało padać, zeszła do portu i zapytała, czy tej nocy wypłynie jakaś łódź."),
    ("Turkish", "Yağmur dinince limana kadar yürüdü ve o gece kalkacak bir tekne olup olmadığını sordu."),
    ("German", "Als der Regen aufhörte, ging sie zum Hafen hinunter und fragte, ob am Abend noch ein Boot fahre."),
    ("Indonesian", "Setelah hujan reda, dia berjalan ke pelabuhan dan bertanya apakah ada kapal yang berangkat malam itu."),
    ("Swahili", "Mvua ilipokoma, alitembea hadi bandarini na kuuliza kama kuna mashua itakayoondoka usiku huo."),
    ("Russian", "Когда дождь закончился, она спустилась в порт и спросила, выйдет ли вечером какая-нибудь лодка."),
    ("Ukrainian", "Коли дощ ущух, вона пішла до порту й запитала, чи відпливає сьогодні ввечері якийсь човен."),
    ("Kazakh", "Жаңбыр басылған соң, ол айлаққа барып, бүгін кешке қайық жүре ме деп сұрады."),
    ("Greek", "Όταν σταμάτησε η βροχή, κατέβηκε στο λιμάνι και ρώτησε αν θα έφευγε κάποιο πλοίο το βράδυ."),
    ("Armenian", "Երբ անձրևը դադարեց, նա գնաց նավահանգիստ և հարցրեց, թե արդյոք այդ գիշեր նավ կա։"),
    ("Georgian", "როცა წვიმამ გადაიღო, ის ნავსადგურში ჩავიდა და იკითხა, გადიოდა თუ არა ღამით გემი."),
    ("Hebrew", "כשהגשם פסק, היא ירדה אל הנמל ושאלה אם תצא סירה כלשהי באותו לילה."),
    ("Arabic", "عندما توقف المطر، مشت إلى الميناء وسألت إن كان هناك قارب سيبحر في تلك الليلة."),
    ("Persian", "وقتی باران بند آمد، او به بندر رفت و پرسید که آیا امشب قایقی حرکت می\u{200c}کند."),
    ("Urdu", "جب بارش رکی تو وہ بندرگاہ تک گئی اور پوچھا کہ کیا آج رات کوئی کشتی روانہ ہوگی۔"),
    ("Hindi", "जब बारिश रुकी, तो वह बंदरगाह तक गई और पूछा कि क्या आज रात कोई नाव जाएगी।"),
    ("Bengali", "বৃষ্টি থামার পর সে বন্দরে গিয়ে জিজ্ঞেস করল, আজ রাতে কোনো নৌকা ছাড়বে কি না।"),
    ("Punjabi", "ਜਦੋਂ ਮੀਂਹ ਰੁਕਿਆ, ਉਹ ਬੰਦਰਗਾਹ ਤੱਕ ਗਈ ਅਤੇ ਪੁੱਛਿਆ ਕਿ ਕੀ ਅੱਜ ਰਾਤ ਕੋਈ ਕਿਸ਼ਤੀ ਜਾਵੇਗੀ।"),
    ("Gujarati", "વરસાદ બંધ થયો ત્યારે તે બંદર સુધી ગઈ અને પૂછ્યું કે આજે રાત્રે કોઈ હોડી જશે કે નહીં."),
    ("Odia", "ବର୍ଷା ଛାଡ଼ିବା ପରେ ସେ ବନ୍ଦରକୁ ଗଲେ ଏବଂ ଆଜି ରାତିରେ କୌଣସି ଡଙ୍ଗା ଯିବ କି ବୋଲି ପଚାରିଲେ।"),
    ("Tamil", "மழை நின்றதும் அவள் துறைமுகத்துக்கு நடந்து சென்று, இன்று இரவு படகு புறப்படுமா என்று கேட்டாள்."),
    ("Telugu", "వర్షం ఆగిన తర్వాత ఆమె రేవుకు వెళ్లి, ఈ రాత్రి ఏదైనా పడవ బయలుదేరుతుందా అని అడిగింది."),
    ("Kannada", "ಮಳೆ ನಿಂತ ಮೇಲೆ ಅವಳು ಬಂದರಿಗೆ ಹೋಗಿ, ಇಂದು ರಾತ್ರಿ ಯಾವುದಾದರೂ ದೋಣಿ ಹೊರಡುತ್ತದೆಯೇ ಎಂದು ಕೇಳಿದಳು."),
    ("Malayalam", "മഴ നിന്നപ്പോൾ അവൾ തുറമുഖത്തേക്ക് നടന്നു, ഇന്ന് രാത്രി ബോട്ട് പോകുന്നുണ്ടോ എന്ന് ചോദിച്ചു."),
    ("Sinhala", "වැස්ස නැවතුණු පසු ඇය වරායට ගොස් අද රාත්\u{200d}රියේ බෝට්ටුවක් යනවාදැයි ඇසුවාය."),
    ("Thai", "เมื่อฝนหยุดตก เธอเดินไปที่ท่าเรือและถามว่าคืนนี้จะมีเรือออกหรือไม่"),
    ("Lao", "ເມື່ອຝົນເຊົາຕົກ ລາວຍ່າງໄປທ່າເຮືອ ແລະ ຖາມວ່າຄືນນີ້ມີເຮືອອອກບໍ່"),
    ("Khmer", "នៅពេលភ្លៀងរាំង នាងបានដើរទៅកំពង់ផែ ហើយសួរថាតើយប់នេះមានទូកចេញដំណើរឬទេ។"),
    ("Burmese", "မိုးတိတ်သောအခါ သူမသည် ဆိပ်ကမ်းသို့ လမ်းလျှောက်သွားပြီး ယနေ့ည လှေထွက်မလားဟု မေးခဲ့သည်။"),
    ("Tibetan", "ཆར་པ་ཆད་རྗེས་མོ་གྲུ་ཁར་ཕྱིན་ནས་དོ་ནུབ་གྲུ་འགྲོ་མིན་དྲིས།"),
    ("Amharic", "ዝናቡ ሲያቆም ወደ ወደቡ ሄዳ ዛሬ ማታ የሚነሳ ጀልባ እንዳለ ጠየቀች።"),
    ("Simplified Chinese", "雨停以后，她走到港口，问当天晚上还有没有船出发。"),
    ("Traditional Chinese", "雨停之後，她走到港口，詢問當晚是否還有船隻啟航。"),
    ("Japanese", "雨がやむと、彼女は港まで歩いて、今夜船が出るか尋ねた。"),
    ("Korean", "비가 그치자 그녀는 항구로 걸어가 배가 뜨는지 물었다."),
    ("Dhivehi", "މިއަދު ވާރޭ ވެހެނީ. އަހަރެން ގެއަށް ދަނީ."),
    ("Inuktitut", "ᐅᓪᓗᒥ ᓯᓚ ᐃᒃᑮᓇᖅᑐᖅ. ᐅᒥᐊᖅ ᑎᑭᑦᑐᖅ."),
];

#[cfg(feature = "openai-tokens")]
#[test]
fn the_estimate_is_within_twice_o200k_in_every_script() {
    let engines = ["estimate", "o200k_base"].map(|name| counted_by(name).builder().load().unwrap());
    for (language, passage) in PASSAGES {
        // Repeated, so that the estimate's charge for a message hardly counts.
        let text = [*passage; 40].join("\n");
        let [estimate, o200k] = engines
            .each_ref()
            .map(|engine| engine.assemble_blocking("p", json!({"x": text})).unwrap().budget.unwrap().used);
        assert!((o200k..=2 * o200k).contains(&estimate), "{language}: {estimate} against {o200k}");
    }
}

/// It asks for each input to be cut to two tokens, which a count must ignore.
fn with_tokenizer_file() -> Project {
    let tokenizer = json!({
        "truncation": {"max_length": 2, "strategy": "LongestFirst", "stride": 0},
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": {"?": 0, "one": 1}, "unk_token": "?"},
    });
    counted_by("tokenizer.json").with("tokenizer.json", tokenizer.to_string())
}

#[cfg(feature = "tokenizer-json")]
#[test]
fn a_tokenizer_file_counts_exactly() {
    let project = with_tokenizer_file();
    let report = project.assemble(json!({"x": "one two, three"})).unwrap().budget.unwrap();
    assert_eq!((report.used, report.estimated), (4, false));
    project.write("tokenizer.json", "{}");
    assert_fails(
        project.assemble(json!({"x": "a"})),
        ErrorKind::Setup,
        "cannot count tokens with `tokenizer.json`",
    );
}

#[cfg(not(feature = "tokenizer-json"))]
#[test]
fn a_tokenizer_file_needs_its_feature() {
    assert_fails(
        with_tokenizer_file().assemble(json!({"x": "a"})),
        ErrorKind::Setup,
        "`tokenizer-json` feature",
    );
}
