"""Made-up chats for the notebooks: two things that matter, then a long stretch of other talk."""

import itertools

_CITIES = "Lisbon Porto Seville Madrid Lyon Turin Vienna Prague Krakow Oslo Bergen Ghent".split()
_TOPICS = ["museums", "trams", "weather", "markets", "parks", "day trips", "concerts", "bike hire"]
_CITIES_ZH = "成都 西安 杭州 苏州 厦门 青岛 昆明 桂林 南京 大理 敦煌 拉萨".split()
_TOPICS_ZH = "博物馆 地铁 天气 夜市 公园 周边游 演出 骑行路线".split()


def _chat(exchanges):
    return [
        {"role": role, "content": said}
        for exchange in exchanges
        for role, said in zip(("user", "assistant"), exchange, strict=True)
    ]


def english():
    other = [
        (f"What about the {topic} in {city}?", f"{city} is good for {topic}, and spring is the best time for them.")
        for topic, city in itertools.product(_TOPICS, _CITIES)
    ]
    allergy = ("Before we start: I'm allergic to peanuts.", "Understood.")
    address = ("Which hotel did you book?", "The Lotus Garden, at 12 Mill Road.")
    return _chat([*other[:3], allergy, *other[3:20], address, *other[20:]])


def chinese():
    other = [
        (f"{city}的{topic}怎么样？", f"{city}的{topic}很不错，春天去最合适，建议提前做好安排。")
        for topic, city in itertools.product(_TOPICS_ZH, _CITIES_ZH)
    ]
    allergy = ("先说一下，我对花生过敏。", "好的，记住了。")
    address = ("订的是哪家酒店？", "莲花酒店，地址是建国路88号。")
    return _chat([*other[:3], allergy, *other[3:20], address, *other[20:]])
