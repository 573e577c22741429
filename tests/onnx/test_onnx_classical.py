"""The operators of ai.onnx.ml, as scikit-learn's models are exported, against ONNX Runtime."""

import itertools
import pickle

import mindc
import numpy as np
import pytest
from conftest import mindc as command
from conftest import slow
from mindc import flow, onnx_backend
from onnx.reference import ReferenceEvaluator
from onnx_building import assert_agrees, assert_sessions_agree, ints, model, node, normal
from skl2onnx import to_onnx
from skl2onnx.common import data_types as types
from sklearn import compose, ensemble, impute, linear_model, naive_bayes, neighbors, svm, tree
from sklearn import preprocessing as prep
from sklearn.feature_extraction import DictVectorizer
from sklearn.pipeline import make_pipeline

from onnx import TensorProto, helper, numpy_helper

pytestmark = pytest.mark.filterwarnings("ignore")

X = normal(150, 5)
TARGET = X[:, 0] * 2 + X[:, 1] * X[:, 2]
LABELS = {
    "two": np.where(TARGET > 0, 7, -3),
    "words": np.array(["chat", "chien", "\N{SNOWMAN} neige"])[np.digitize(TARGET, [-1, 1])],
}
FEW = {"n_estimators": 20, "random_state": 0}


def ml(op, inputs="x", outputs="y", **attributes):
    return node(op, inputs, outputs, domain="ai.onnx.ml", **attributes)


def batches(dtype="f4"):
    return [{"X": normal(rows, 5, seed=1).astype(dtype)} for rows in (1, 37, 5, 70)]


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.RandomForestClassifier(**FEW),
        ensemble.ExtraTreesClassifier(**FEW),
        ensemble.GradientBoostingClassifier(**FEW),
        ensemble.AdaBoostClassifier(n_estimators=4),
        tree.DecisionTreeClassifier(),
        linear_model.LogisticRegression(),
        linear_model.RidgeClassifier(),
        naive_bayes.GaussianNB(),
        neighbors.KNeighborsClassifier(),
        svm.LinearSVC(),
        svm.SVC(),
        svm.SVC(probability=True, random_state=0),
        svm.NuSVC(kernel="poly", coef0=1, probability=True, random_state=0),
        svm.SVC(kernel="sigmoid"),
        svm.SVC(kernel="linear"),
    ],
    ids=str,
)
def test_classifiers(estimator, labels):
    proto = to_onnx(estimator.fit(X, LABELS[labels]), X)
    session = assert_sessions_agree(proto, *batches(), tolerance=1e-4)
    np.testing.assert_array_equal(session.run(None, {"X": X})[0], estimator.predict(X))


@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.RandomForestRegressor(**FEW),
        ensemble.GradientBoostingRegressor(**FEW),
        ensemble.IsolationForest(n_estimators=3, random_state=0),
        svm.SVR(),
        svm.NuSVR(kernel="poly"),
        svm.OneClassSVM(),
    ],
    ids=str,
)
def test_regressors(estimator):
    proto = to_onnx(estimator.fit(X, TARGET), X, target_opset={"": 20, "ai.onnx.ml": 3})
    assert_sessions_agree(proto, *batches())


@slow
@pytest.mark.parametrize("labels", [LABELS["two"] > 0, np.digitize(TARGET, [-1, 1]), TARGET])
def test_lightgbm_and_xgboost_with_missing_values_and_categories(labels):
    import lightgbm
    import onnxmltools
    import xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType

    x = np.where(normal(150, 5, seed=3) > 1, np.nan, X)
    x[:, 4] = np.digitize(TARGET, [-2, -1, 0, 1, 2]) * 7 % 6
    kind = "Regressor" if labels is TARGET else "Classifier"
    labels = labels if labels is TARGET else labels.astype(int)
    inputs = [("X", FloatTensorType([None, 5]))]
    light = getattr(lightgbm, "LGBM" + kind)(verbose=-1, min_data_per_group=5, n_jobs=1, **FEW)
    boosted = getattr(xgboost, "XGB" + kind)(n_jobs=1, **FEW).fit(x, labels)
    for proto in (
        onnxmltools.convert_lightgbm(
            light.fit(x, labels, categorical_feature=[4]), initial_types=inputs
        ),
        onnxmltools.convert_xgboost(boosted, initial_types=inputs),
    ):
        assert_sessions_agree(proto, {"X": x}, {"X": x[:1]})


def test_a_pipeline_with_categories_that_are_strings():
    words = np.array([["red", "s"], ["green", "m"], ["blue", "l"], ["red", "xl"]] * 5, object)
    unseen = np.array([["re", "m"], ["green", "xll"], ["", ""], ["blue", "s"]], object)
    inputs = [("X", types.StringTensorType([None, 2]))]
    for encoder in (
        prep.OneHotEncoder(handle_unknown="ignore"),
        prep.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
        make_pipeline(
            impute.SimpleImputer(missing_values="", strategy="constant", fill_value="red"),
            prep.OneHotEncoder(handle_unknown="ignore"),
        ),
        compose.ColumnTransformer([("c", prep.OneHotEncoder(handle_unknown="ignore"), [1])]),
    ):
        fitted = make_pipeline(encoder, linear_model.LogisticRegression()).fit(
            words, list("abca") * 5
        )
        assert_sessions_agree(
            to_onnx(fitted, initial_types=inputs), {"X": words}, {"X": unseen}, {"X": words[:1]}
        )
    strict = mindc.load(
        to_onnx(prep.OneHotEncoder().fit(words), initial_types=inputs).SerializeToString()
    )
    with pytest.raises(mindc.Error, match="category"):
        strict(unseen)


def test_a_model_that_takes_a_dict():
    rows = [{"a": 1.0, "b": 2.0}, {"b": 1.0, "ç": 3.0}]
    fitted = make_pipeline(DictVectorizer(), linear_model.Ridge()).fit(rows, [1, 2])
    kind = types.DictionaryType(types.StringTensorType([1]), types.FloatTensorType([1]))
    proto = to_onnx(fitted, initial_types=[("X", kind)])
    session = assert_sessions_agree(proto, *({"X": row} for row in [*rows, {"z": 1.0, "a": 5.0}]))
    assert session.get_inputs()[0].type == "map(string,tensor(float))"
    assert session.run(None, {"X": {}})[0] == pytest.approx(fitted[-1].intercept_)


@pytest.mark.parametrize("form", ["DENSE", "SPARSE"])
def test_cast_map(form):
    proto = model([ml("CastMap", map_form=form, max_map=6)])
    floats = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
    proto.graph.input.append(
        helper.make_value_info("x", helper.make_map_type_proto(TensorProto.INT64, floats))
    )
    assert_sessions_agree(proto, {"x": {4: 1.5, 0: 2.0, 2: -1.0}})


WORDS = np.array([["b", "zz"], ["a", ""]], object)


@pytest.mark.parametrize(
    ("op", "x", "opset", "attributes"),
    [
        ("CategoryMapper", WORDS, 1, {"cats_strings": ["a", "b"], "cats_int64s": [5, 9]}),
        (
            "CategoryMapper",
            ints(9, 1, 5),
            1,
            {"cats_strings": ["a", "b"], "cats_int64s": [5, 9], "default_string": "?"},
        ),
        ("LabelEncoder", WORDS, 1, {"classes_strings": ["a", "b"], "default_int64": -4}),
        ("LabelEncoder", ints(1, 0, 2, -1), 1, {"classes_strings": ["a", "b"]}),
        ("LabelEncoder", WORDS, 2, {"keys_strings": ["", "a"], "values_strings": ["x", "yy"]}),
        ("LabelEncoder", ints(3, 4, -7), 2, {"keys_int64s": [-7, 3], "values_floats": [0.5, 2.0]}),
        (
            "LabelEncoder",
            np.float32([1, np.nan, 2]),
            4,
            {"keys_floats": [np.nan, 2.0], "values_int64s": [1, 2]},
        ),
        ("OneHotEncoder", np.float32([[1, 4.5], [2, 0]]), 1, {"cats_int64s": [4, 1, 2]}),
        ("FeatureVectorizer", normal(2, 3), 1, {"inputdimensions": [5]}),
    ],
)
def test_encoders(op, x, opset, attributes):
    assert_sessions_agree(model([ml(op, **attributes)], {"x": x}, ml_opset=opset), {"x": x})


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"])
def test_post_transforms(transform):
    x = np.float32([[0.2, 0, 0.7], [0.5, 0.9, 0.1]]) + (transform == "PROBIT") * np.float32(0.01)
    weights = np.eye(3).ravel().tolist()
    linear = ml(
        "LinearClassifier",
        outputs="y z",
        classlabels_ints=[1, 2, 3],
        coefficients=weights,
        intercepts=[0.0] * 3,
        post_transform=transform,
    )
    assert_sessions_agree(model([linear], {"x": x}, "y z"), {"x": x}, tolerance=1e-3)


SPECIAL = [0.0, -0.0, 1.0, -1.5, 2.0, np.inf, -np.inf, 1e-45]
MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]


def random_forest(rng, targets):
    """The attributes of trees whose nodes are numbered in no order."""
    nodes, votes = [], []

    def grow(tree_id, numbers, depth):
        number, place = next(numbers), len(nodes)
        nodes.append([tree_id, number, "LEAF", 0, 0.0, 0, 0, 0])
        if depth and rng.random() < 0.8:
            children = [grow(tree_id, numbers, depth - 1) for _ in range(2)]
            split = f"BRANCH_{rng.choice(MODES)}", int(rng.integers(3)), float(rng.choice(SPECIAL))
            nodes[place][2:] = *split, *children, int(rng.integers(2))
        else:
            chosen = rng.permutation(targets)[: rng.integers(1, 3)]
            votes.extend([tree_id, number, int(target), rng.normal()] for target in chosen)
        return number

    for tree_id in range(rng.integers(9, 40)):
        grow(3 * tree_id, iter([0, *(1 + rng.permutation(30)).tolist()]), 4)
    columns = (
        "treeids nodeids modes featureids values truenodeids falsenodeids missing_value_tracks_true"
    )
    names = [f"nodes_{x}" for x in columns.split()] + [
        f"target_{x}" for x in ("treeids", "nodeids", "ids", "weights")
    ]
    return dict(
        zip(names, map(list, [*zip(*nodes, strict=True), *zip(*votes, strict=True)]), strict=True)
    )


@pytest.mark.parametrize("seed", range(24))
def test_every_kind_of_split_on_special_values(seed):
    rng = np.random.default_rng(seed)
    targets, dtype = [1, 2, 5][seed % 3], "f8" if seed % 5 == 0 else "f4"
    aggregate = ["SUM", "AVERAGE", "MIN", "MAX"][seed % 4]
    forest = ml(
        "TreeEnsembleRegressor",
        n_targets=targets,
        aggregate_function=aggregate,
        **random_forest(rng, targets),
    )
    x = rng.choice([*SPECIAL, np.nan, 1 + 1e-9, 0.5], (53, 3)).astype(dtype)
    (whole,) = assert_agrees([forest], {"x": x})
    open_model = mindc.load(model([forest], {"x": (dtype, ["n", 3])}).SerializeToString())
    for rows in 1, 2, 17:
        assert np.asarray(open_model(x[:rows])).tobytes() == whole[:rows].tobytes()
    np.testing.assert_array_equal(
        flow.vmap(open_model)(x[:52].reshape(4, 13, 3)), whole[:52].reshape(4, 13, -1)
    )
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(open_model))(x), whole)


def test_set_membership():
    tensors = {
        "nodes_splits": np.float32([0]),
        "nodes_modes": np.uint8([6]),
        "leaf_weights": np.float32([1, 2]),
        "membership_values": np.float32([7, 1, 3, 4, -2, np.nan]),
    }
    lists = {"featureids": 0, "truenodeids": 0, "falsenodeids": 1, "trueleafs": 1, "falseleafs": 1}
    trees = ml(
        "TreeEnsemble",
        n_targets=1,
        tree_roots=[0],
        leaf_targetids=[0, 0],
        **{f"nodes_{name}": [value] for name, value in lists.items()},
        **{name: numpy_helper.from_array(value) for name, value in tensors.items()},
    )
    x = np.float32([*np.arange(-3, 8, 0.5), np.nan])[:, None]
    proto = model([trees], {"x": x}, ml_opset=5)
    np.testing.assert_array_equal(
        onnx_backend.run_model(proto, x)[0], ReferenceEvaluator(proto).run(None, {"x": x})[0]
    )


STUMP = {
    "n_targets": 1,
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [1, 0, 0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_values": [2.0, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
    "target_treeids": [0, 0],
    "target_nodeids": [1, 2],
    "target_ids": [0, 0],
    "target_weights": [-4.0, 6.0],
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "has a cycle"),
        ({"nodes_falsenodeids": [9, 0, 0]}, "tree 0 has no node 9"),
        ({"nodes_featureids": [2, 0, 0]}, "read 3 features"),
        ({"nodes_nodeids": [0, 1, 1]}, "one number"),
        ({"nodes_modes": ["BRANCH_LEQ"]}, "nodes_modes has 1 entries"),
        ({"target_ids": [0, 1]}, "target 1 of 1"),
    ],
)
def test_a_damaged_tree_is_named(change, message):
    x = normal(2, 2)
    with pytest.raises(mindc.Error, match=message):
        onnx_backend.run_model(model([ml("TreeEnsembleRegressor", **STUMP | change)], {"x": x}), x)


def test_a_forest_has_the_same_bits_everywhere_and_its_executable_prints_strings(tmp_path):
    fitted = ensemble.RandomForestClassifier(**FEW).fit(X, LABELS["words"])
    (tmp_path / "forest.onnx").write_bytes(to_onnx(fitted, X).SerializeToString())
    np.save(tmp_path / "x.npy", X)
    command("verify", "forest.onnx", "--input=x.npy", cwd=tmp_path)
    shown = command("run", "forest.onnx", f"--input=X={X[:3].tolist()}", cwd=tmp_path).stdout
    assert 'output_label: string[3] = ["{}","{}","{}"]'.format(*fitted.predict(X[:3])) in shown
    for threads, level in itertools.product([1, 3], [0, 3]):
        labels, scores = mindc.load(tmp_path / "forest.onnx", num_threads=threads, opt_level=level)(
            X
        )
        np.testing.assert_array_equal(labels, fitted.predict(X))
        np.testing.assert_allclose(scores, fitted.predict_proba(X), atol=1e-6)
