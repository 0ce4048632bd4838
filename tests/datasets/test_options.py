import copy
import operator
import pickle

import pytest

from pixelpipe.datasets.utils import DatasetConfig, DatasetInfo


def test_a_config_is_built_like_a_dict_and_has_attributes():
    config = DatasetConfig([("split", "val")], year=7)
    assert (config.split, config["year"], dict(config)) == ("val", 7, {"split": "val", "year": 7})
    with pytest.raises(AttributeError, match="fold"):
        _ = config.fold


def test_equal_configs_hash_alike_and_survive_copying():
    config = DatasetConfig(split="val", year=7)
    copies = {config, DatasetConfig(year=7, split="val"), pickle.loads(pickle.dumps(config)), copy.deepcopy(config)}
    assert copies == {config}
    assert config != DatasetConfig(config, year=8)


@pytest.mark.parametrize(
    ("change", "arguments"), [(operator.setitem, [1]), (operator.delitem, []), (setattr, [1]), (delattr, [])]
)
def test_a_config_cannot_change(change, arguments):
    config = DatasetConfig(split="val")
    with pytest.raises((TypeError, AttributeError), match="immutable"):
        change(config, "split", *arguments)
    assert config.split == "val"


def test_categories_are_names_a_count_or_a_file(tmp_path):
    file = tmp_path / "classes.txt"
    file.write_bytes("\ufeffcafé \r\nsea lion\r\n\r\n".encode())
    for given in (["café", "sea lion"], file, str(file)):
        assert DatasetInfo("mine", categories=given).categories == ("café", "sea lion")
    assert DatasetInfo("mine", categories=3).categories == ("0", "1", "2")


def test_defaults_are_the_first_values_and_there_is_always_a_split():
    info = DatasetInfo("mine", categories=2, valid_options={"year": ["2017", "2014"]})
    assert info.default_config == {"split": "train", "year": "2017"}
    assert info.make_config(year=2014) == {"split": "train", "year": "2014"}


@pytest.mark.parametrize(("options", "meant"), [({"spilt": "val"}, "split"), ({"split": "valid"}, "val")])
def test_a_wrong_option_or_value_gets_the_closest(options, meant):
    info = DatasetInfo("mine", categories=2, valid_options={"split": ["train", "val"], "year": [1]})
    with pytest.raises(ValueError, match=f"Did you mean '{meant}'"):
        info.make_config(**options)


@pytest.mark.parametrize("values", ["train", []])
def test_options_need_a_list_of_values(values):
    with pytest.raises(ValueError, match="give a list"):
        DatasetInfo("mine", categories=2, valid_options={"split": values})
