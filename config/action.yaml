# The action node's defaults. Copy this file, change it, and launch with params_file:=.
/**:
  ros__parameters:
    # The topic of clouds or depth images, or several with commas between. `auto` finds the sensor's.
    topic: "auto"
    # A shipped model's name, or the path of a model file.
    model: "action"
    # Where the network runs. `cuda` never falls back. (auto, cuda, cpu)
    device: "auto"
    # CPU cores for inference. (≥ 1, ≤ 256)
    threads: 1
    # Of the cloud subscription. `auto` matches the publishers, also those that appear later. (auto, reliable,
    # best_effort)
    reliability: "auto"
    # Frames that may wait for inference. Past that, the oldest is dropped. (≥ 1, ≤ 64)
    queue: 6
    # Seconds without a cloud after which a stream's tracks end. (> 0)
    input_timeout: 2.0
    # Configure and activate at start-up, without a lifecycle manager.
    autostart: true
    # For depth images. `auto` takes `camera_info` beside their topic.
    camera_info_topic: "auto"
    # Metres in one unit of the cloud: 0.001 for millimetres. (> 0)
    scale: 1.0
    # The cloud's axes when no pose is known: optical has z forward, body has x forward. (auto, optical, body)
    axes: "auto"
    # Degrees that the sensor looks down, when no pose is known. (≥ -90, ≤ 90)
    pitch: 0.0
    # Degrees that it rolls to its right, likewise. (≥ -180, ≤ 180)
    roll: 0.0
    # The tf frame, with z up, that windows are held in. `auto` takes odom, base_footprint or base_link, also
    # with a prefix, if tf links the cloud to one; `none` ignores poses.
    fixed_frame: "auto"
    # The sensor's tf frame, for clouds that come in another, such as odom. `auto` takes the only camera or
    # LiDAR in tf.
    sensor_frame: "auto"
    # The tf topic; static transforms come on its name plus `_static`. `auto` takes that of the nearest
    # namespace around the cloud topic.
    tf_topic: "auto"
    # A nav_msgs/Odometry topic. Its pose takes the place of the same in tf.
    odom_topic: ""
    # Seconds that a cloud waits for its pose, and an image for its CameraInfo. (≥ 0, ≤ 5)
    pose_timeout: 0.2
    # Seconds of missing frames that are filled, not started afresh. (> 0, ≤ 5)
    max_gap: 0.5
    # Points nearer to the sensor are ignored, in metres. (≥ 0)
    min_range: 0.0
    # Points farther from the sensor are ignored, in metres. Can change at run time. (> 0, ≤ 300)
    max_range: 8.0
    # Low corner of the box that is kept, in metres along the cloud's axes. Can change at run time.
    crop_min: [-300.0, -300.0, -300.0]
    # High corner of that box. Can change at run time.
    crop_max: [300.0, 300.0, 300.0]
    # A person with fewer points gets no label. (≥ 1)
    min_points: 100
    # Find and track people. Off, the whole cloud is one person.
    find_people: true
    # The person detector: a shipped model's name, or a model file.
    people_model: "people"
    # People who get labels at once on each topic, nearest first. All are tracked. Can change at run time. (≥
    # 1, ≤ 64)
    max_people: 4
    # Metres of a person's longest extent that must be in view for a track to start. (> 0, ≤ 2)
    min_height: 0.5
    # How a lost frame is filled: with the next one, or by moving the last one toward it. (repeat, icp)
    fill: "icp"
    # Results a second for each person, from a model that must rerun its window, as ASTA does. (> 0)
    window_rate: 5.0
    # The score that the best class needs to be the label. Can change at run time. (≥ 0, ≤ 1)
    min_score: 0.5
    # Without a class, the probability of stillness that makes the label idle, not unknown. Can change at run
    # time. (≥ 0, ≤ 1)
    idle_score: 0.3
    # The mean score that an action needs to be an event. Can change at run time. (≥ 0, ≤ 1)
    event_score: 0.5
    # Give each person a tf frame, NAMESPACE/person_TRACK.
    publish_tf: false
